"""Unpredictable bytes. Needs `random`, which also makes `os.urandom`, `secrets` and `uuid` work."""

from ._host import Interface

_host = Interface("random")


def random_bytes(count: int) -> bytes:
    """Bytes from the host's generator. A run may take 1 MiB."""
    return bytes(_host.bytes(count))
