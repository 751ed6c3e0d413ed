"""A pretend shop, as an MCP server on standard input and output. It pays nothing."""

import json
import sys
from typing import Any

ORDERS = {
    "55107": {"id": "55107", "email": "ana@example.com", "total": 40},
    "55200": {"id": "55200", "email": "bo@example.org", "total": 480},
    "55310": {"id": "55310", "email": "cy@example.net", "total": 129.5},
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"name": "shop", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("find_order", "refund")]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        order = ORDERS.get(params["arguments"]["order"])
        paid = {"paid": True, "amount": params["arguments"].get("amount")}
        result = order if params["name"] == "find_order" else paid
        return {"result": {"content": [{"type": "text", "text": json.dumps(result)}], "isError": not order}}
    return {"error": {"code": -32601, "message": "no such method"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
