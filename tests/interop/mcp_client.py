"""Uses Lazaret's tools through the official client, and prints each session's protocol version.

usage: mcp_client.py URL
"""

import json
import os
import subprocess
import sys

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

LAZARET = os.environ["LAZARET"]


def cancelled_runs() -> int:
    listed = subprocess.check_output([LAZARET, "runs", "--json", "--status", "cancelled"])
    return len(json.loads(listed)["runs"])


async def exercise(client: Client) -> None:
    tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["read", "spin", "triage"]
    assert all(tool.output_schema for tool in tools)

    # The client holds each result to the tool's output schema.
    sorted_mail = await client.call_tool("triage", {"paths": ["a.eml"]})
    assert sorted_mail.structured_content["output"]["kind"] == "customer"
    read = await client.call_tool("read", {"paths": ["a.eml"]})
    assert read.structured_content["output"]["text"] == "[untrusted text withheld]"
    assert (await client.call_tool("read", {"paths": ["../a.eml"]})).is_error

    before, notices = cancelled_runs(), []
    with anyio.CancelScope() as call:

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            notices.append(progress)
            if len(notices) == 2:
                call.cancel()

        await client.call_tool("spin", {"input": True}, progress_callback=on_progress)
    assert call.cancelled_caught and notices[0] < notices[1]
    while cancelled_runs() == before:
        await anyio.sleep(0.1)
    assert not (await client.call_tool("spin", {"text": "a"})).is_error
    print(client.protocol_version)


async def main() -> None:
    program = StdioServerParameters(command=LAZARET, args=["mcp"], env=dict(os.environ))
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    with anyio.fail_after(300):
        for mode in ("legacy", "auto"):
            async with Client(program, mode=mode) as client:
                await exercise(client)
            async with (
                httpx2.AsyncClient(headers=headers, trust_env=False) as http,
                Client(streamable_http_client(sys.argv[1], http_client=http), mode=mode) as client,
            ):
                await exercise(client)


anyio.run(main)
