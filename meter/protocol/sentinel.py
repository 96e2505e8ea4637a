"""The `=?base64?...?=` form in which MCP headers carry text that HTTP would damage."""

import base64

from meter.protocol.errors import BadSentinel

PREFIX = "=?base64?"
_SUFFIX = "?="


def is_sentinel(value: str) -> bool:
    """Whether both markers are there without overlapping, whatever lies between them."""
    return value.startswith(PREFIX) and value.endswith(_SUFFIX, len(PREFIX))


def decode_sentinel(value: str) -> str:
    """The text that a header value stands for, decoded once. Raises BadSentinel."""
    if not is_sentinel(value):
        return value
    payload = value[len(PREFIX) : -len(_SUFFIX)]
    try:
        raw = base64.b64decode(payload, validate=True)
    except ValueError:
        raw = None
    # Even a validating decoder lets through non-zero trailing bits and surplus padding.
    if raw is None or base64.b64encode(raw).decode() != payload:
        raise BadSentinel("the sentinel is not base64")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise BadSentinel("the sentinel is not UTF-8") from None


def needs_sentinel(value: str) -> bool:
    """Whether a header could not carry the text as it is."""
    plain = value.isascii() and value.isprintable() and value == value.strip()
    return not plain or is_sentinel(value)


def encode_sentinel(value: str, *, always: bool = False) -> str:
    """The header value for a text: a sentinel where one is needed, or `always`."""
    if not always and not needs_sentinel(value):
        return value
    try:
        raw = value.encode()
    except UnicodeEncodeError:
        raise BadSentinel("half a surrogate pair has no UTF-8 form") from None
    return PREFIX + base64.b64encode(raw).decode() + _SUFFIX
