import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meter.protocol import BadSentinel, decode_sentinel, encode_sentinel, is_sentinel


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ("=?base64?SGVsbG8sIOS4lueVjA==?=", "Hello, 世界"),
        ("=?base64?IHBhZGRlZCA=?=", " padded "),
        ("=?base64?bGluZTEKbGluZTI=?=", "line1\nline2"),
        ("=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=", "=?base64?literal?="),
    ],
)
def test_text_that_needs_a_sentinel(header, text):
    assert is_sentinel(header)
    assert decode_sentinel(header) == text
    assert encode_sentinel(text) == header


def test_the_empty_string():
    assert decode_sentinel("=?base64??=") == ""
    assert encode_sentinel("", always=True) == "=?base64??="


@pytest.mark.parametrize(
    "value",
    ["get_weather", "a b", "=?base64?SGVsbG8=", "SGVsbG8=?=", "=?base64?=", "=?BASE64?SGVsbG8=?="],
)
def test_values_that_mean_themselves(value):
    assert not is_sentinel(value)
    assert decode_sentinel(value) == encode_sentinel(value) == value


@pytest.mark.parametrize(
    "payload", ["!!!", "SGVsbG8", "Pz8_", "SGVs bG8=", "SGVsbG9=", "SGVs====", "SGVs\n", "é"]
)
def test_not_base64(payload):
    assert is_sentinel(f"=?base64?{payload}?=")
    with pytest.raises(BadSentinel, match="not base64"):
        decode_sentinel(f"=?base64?{payload}?=")


def test_not_utf8():
    with pytest.raises(BadSentinel, match="not UTF-8"):
        decode_sentinel("=?base64?/w==?=")
    with pytest.raises(BadSentinel, match="surrogate"):
        encode_sentinel("\ud800")


@settings(derandomize=True, deadline=None)
@given(st.text(), st.booleans())
def test_any_text_survives_a_header(text, always):
    header = encode_sentinel(text, always=always)
    assert header == header.strip()
    assert all(" " <= character <= "~" for character in header)
    assert decode_sentinel(header) == text
