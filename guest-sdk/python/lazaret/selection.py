"""Works on handles without reading their text. Needs `text:select`.

Each function takes plain values too. What the run learns of untrusted text is counted in bits, and past
the agent's `revealed_bits` the run is tainted.
"""

import json
from collections.abc import Mapping
from typing import Any

from ._host import Interface, attempt
from ._types import encode

_host = Interface("selection")


def select(value: object, pointer: str) -> Any:
    """The part of a value at a JSON pointer. A part of a handle is a new handle."""
    return json.loads(attempt(_host.select, encode(value), pointer))


def items(value: object) -> list[Any]:
    """The items of a list. For a handle, each item is a new handle."""
    return list(json.loads(attempt(_host.items, encode(value))))


def reveal(value: object, schema: Mapping[str, object]) -> Any:
    """The value itself, if it fits a JSON Schema whose fields are all closed."""
    return json.loads(attempt(_host.reveal, encode(value), encode(schema)))
