"""Calls to the operator's tools. Needs `tool:NAME`, and the tool's `effect:read` or `effect:write`."""

from typing import TypeVar

from ._host import Interface, attempt
from ._offer import Offer
from ._types import decode, encode

__all__ = ["Call", "Offer", "call", "offers"]

T = TypeVar("T")

_host = Interface("tools")


class Call:
    """A call that is under way, so that several can run at once. `arguments` is JSON."""

    def __init__(self, name: str, arguments: str) -> None:
        self._inner = _host.Call(name, arguments)

    def wait(self, kind: type[T]) -> T:
        """Waits for the result."""
        return decode(kind, attempt(self._inner.wait))


def offers() -> list[Offer]:
    """The tools that this run may call."""
    return [Offer(it.name, it.description, it.input_schema) for it in _host.offers()]


def call(name: str, arguments: object, kind: type[T]) -> T:
    """Calls a tool and waits for its result. With `object` as its type, that is plain JSON."""
    return Call(name, encode(arguments)).wait(kind)
