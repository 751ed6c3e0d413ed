"""Write a Lazaret agent as one typed function.

Each import of the host is a module of this package: `model`, `tools`, `files`, `children`,
`sealed`, `selection`, `log`, `clock` and `random`. Importing one needs its capability in `@agent`.
"""

from ._agent import agent
from ._content import Address, Attachment, Document, File, Link, Notice, Picture, Sealed
from ._host import Failure
from ._types import Where

__all__ = [
    "Address",
    "Attachment",
    "Document",
    "Failure",
    "File",
    "Link",
    "Notice",
    "Picture",
    "Sealed",
    "Where",
    "agent",
]
