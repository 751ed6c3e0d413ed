"""An MCP server on the official SDK, with some tools that work and some that misbehave.

usage: shop_server.py [PORT]    With a port it serves streamable HTTP, and otherwise stdio.
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("shop")


class Order(BaseModel):
    account: str
    number: int
    state: str


@server.tool()
def find_order(account: str, number: int) -> Order:
    """Looks an order up."""
    if number == 0:
        raise LookupError("SERVER TEXT")
    return Order(account=account, number=number, state="shipped")


@server.tool()
def whoami() -> None:
    Path("whoami.json").write_text(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}))


@server.tool()
def sign(context: Context) -> str:
    return str((context.request_context.meta or {}).get("lazaret/idempotency-key"))


@server.tool()
async def slow() -> str:
    """SERVER TEXT"""
    await asyncio.sleep(1)
    return "done"


@server.tool()
async def hang() -> None:
    await asyncio.Event().wait()


@server.tool()
async def block() -> None:
    """Stops the whole server, as a blocking call in async code does."""
    time.sleep(3600)


@server.tool()
def flood() -> str:
    return "x" * (16 << 20)


@server.tool()
def die() -> None:
    os._exit(1)


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run("stdio")
