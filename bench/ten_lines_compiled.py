"""`ten_lines.py`, as a compiled Python guest."""

from dataclasses import dataclass

from lazaret import Sealed, agent, tools
from lazaret.selection import items, reveal, select


@dataclass
class Summary:
    late: int
    all: int
    note: str


@agent(version="1", capabilities=["tool:orders", "effect:read", "text:select"])
def compiled(_: list[Sealed]) -> Summary:
    count, total, note = 0, 0, ""
    for order in items(select(tools.call("orders", {}, str), "/orders")):
        if reveal(select(order, "/late"), {"type": "boolean"}):
            count += 1
            note = select(order, "/note")
        total += 1
    return Summary(count, total, note)
