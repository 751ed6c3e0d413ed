"""Opens handles. Needs `text:unseal`. A handle can be passed on without this module."""

from typing import TypeVar

from ._host import Interface, attempt
from ._types import decode

T = TypeVar("T")

_host = Interface("sealed")


def unseal(handle: str, kind: type[T]) -> T:
    """What a handle stands for. This taints the run."""
    return decode(kind, attempt(_host.unseal, handle))
