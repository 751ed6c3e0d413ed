"""Lines for the operator. Needs `log`."""

from ._host import Interface

_host = Interface("log")


def write(line: object) -> None:
    """Writes one line. A run may write 1,000 lines and 64 KiB."""
    _host.write(str(line))
