"""The time of day. Needs `clock`. Every other clock inside an agent starts at zero."""

from datetime import UTC, datetime, timedelta

from ._host import Interface

_host = Interface("clock")


def now() -> datetime:
    """The time in UTC, to the millisecond."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=_host.now())
