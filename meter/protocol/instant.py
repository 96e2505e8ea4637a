"""RFC 3339 instants. `datetime.fromisoformat` alone also takes bare dates and week dates."""

import re
from datetime import UTC, datetime, timedelta

from meter.protocol.errors import ProtocolError

_INSTANT = re.compile(
    r"\d{4}-\d\d-\d\d[Tt](?:[01]\d|2[0-3]):[0-5]\d:(?P<second>[0-5]\d|60)(?:\.\d+)?"
    r"(?:[Zz]|[+-](?:[01]\d|2[0-3]):[0-5]\d)",
    re.ASCII,
)


def parse_instant(text: str) -> datetime:
    """The instant in UTC, cut to microseconds. A leap second reads as the second after it."""
    match = _INSTANT.fullmatch(text)
    if match is None:
        raise ProtocolError("not an RFC 3339 instant with an offset, like 2026-03-02T10:00:00Z")
    try:
        if match["second"] != "60":
            return datetime.fromisoformat(text.upper()).astimezone(UTC)
        start, end = match.span("second")
        instant = parse_instant(f"{text[:start]}59{text[end:]}") + timedelta(seconds=1)
        if instant.hour == instant.minute == 0:
            return instant
    except (ValueError, OverflowError):
        pass
    raise ProtocolError("not a date and time that exists")
