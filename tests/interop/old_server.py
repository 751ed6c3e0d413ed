"""An MCP server on version 1.9.0 of the official SDK, which dies at a method that it does not know.

usage: old_server.py [PORT]    With a port it serves streamable HTTP, and otherwise stdio.
"""

import importlib
import sys

# The type checker has the current SDK, in which this module is gone.
fastmcp = importlib.import_module("mcp.server.fastmcp")


def ping() -> str:
    return "pong"


server = fastmcp.FastMCP("old", host="127.0.0.1", port=int(sys.argv[1]) if len(sys.argv) > 1 else 0)
server.add_tool(ping)
server.run("streamable-http" if len(sys.argv) > 1 else "stdio")
