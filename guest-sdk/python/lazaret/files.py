"""Files in the operator's folders. Needs `files:NAME:read`, or `files:NAME:write` and `effect:write`."""

from dataclasses import dataclass

from ._host import Interface, attempt

_host = Interface("files")


@dataclass
class Folder:
    """A folder that this run may use."""

    name: str
    readable: bool
    writable: bool


def folders() -> list[Folder]:
    """The folders that this run may use."""
    return [Folder(it.name, it.readable, it.writable) for it in _host.folders()]


def names(folder: str, path: str = "") -> list[str]:
    """The names directly under `path`, sorted. Those of folders end in `/`."""
    return list(attempt(_host.list, folder, path))


def read(folder: str, path: str) -> bytes:
    """A whole file."""
    return bytes(attempt(_host.read, folder, path))


def write(folder: str, path: str, content: bytes | str) -> None:
    """Creates or replaces a whole file in one step, with any folders above it."""
    attempt(_host.write, folder, path, content.encode() if isinstance(content, str) else content)
