import pytest

from meter.protocol import ProtocolError, parse_instant


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-03-02T10:00:00Z", "2026-03-02T10:00:00"),
        ("2026-03-02t10:00:00z", "2026-03-02T10:00:00"),
        ("2026-03-02T00:00:00.5+05:30", "2026-03-01T18:30:00.500000"),
        ("2026-03-31T23:59:59.999999999-00:00", "2026-03-31T23:59:59.999999"),
        ("2016-12-31T15:59:60-08:00", "2017-01-01T00:00:00"),
    ],
)
def test_instants(text, utc):
    assert parse_instant(text).isoformat() == utc + "+00:00"


@pytest.mark.parametrize(
    "text",
    [
        *("", "PT5M", "2026-03-02", "2026-W10-1T10:00:00Z", "20260302T100000Z"),
        *("2026-03-02T10:00:00", "2026-03-02T10:00Z", "2026-03-02 10:00:00Z"),
        *("2026-03-02T10:00:00+0100", "2026-03-02T10:00:00+01:60", "2026-03-02T10:00:00Z\n"),
        *("2026-02-30T10:00:00Z", "2026-03-02T24:00:00Z", "2026-03-02T10:00:60Z"),
        *("0001-01-01T00:00:00+01:00", "9999-12-31T23:59:60Z", "２０２６-03-02T10:00:00Z"),
    ],
)
def test_everything_else_is_refused(text):
    with pytest.raises(ProtocolError):
        parse_instant(text)
