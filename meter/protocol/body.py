"""From the bytes of a body to a JSON value, accepting whatever real servers would run."""

import gzip
import io
import json
import re
import zlib
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from typing import Any

import orjson

from meter.protocol.errors import NotJson, TooLarge

# Far above ordinary arguments, and small enough to parse without stalling other calls.
MAX_BODY = 1024 * 1024
# The standard parser recurses. This keeps its answer independent of the caller's stack.
MAX_DEPTH = 512
# CPython's own bound: turning more digits into an int takes quadratic time.
MAX_INT_DIGITS = 4300
# Exact arithmetic on 1e-999999999 would write out every zero.
MAX_EXPONENT = 10_000

# The closing quote is optional so that an unclosed string is scanned once, not once per quote.
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)
_DEPTH_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
_NAN = Decimal("NaN")


def parse_json(body: bytes | str, *, limit: int = MAX_BODY, exact: bool = False) -> Any:
    """Parse a body, or raise TooLarge or NotJson. Of a repeated key, the last wins.

    Without `exact`, an integer beyond 64 bits may come back as a float. With it there are no
    floats: a number is an int, or else the Decimal that was written (NaN past MAX_EXPONENT).
    """
    if len(body) * 4 > limit:  # a character is at most four bytes
        check_size(body, limit)
    if not exact:
        try:
            value = orjson.loads(body)
        except orjson.JSONDecodeError:
            pass
        else:
            # orjson rounds a huge integer to a float, which would turn a valid id invalid.
            if type(value) is not dict or type(value.get("id")) is not float:
                return value
    return _parse_tolerantly(inflate(as_bytes(body), limit), exact)


def as_bytes(body: bytes | str) -> bytes:
    return body.encode("utf-8", "surrogatepass") if isinstance(body, str) else body


def check_size(body: bytes | str, limit: int) -> None:
    size = len(body) if isinstance(body, str) and body.isascii() else len(as_bytes(body))
    if size > limit:
        raise TooLarge(size, limit)


def inflate(body: bytes, limit: int) -> bytes:
    """Undo gzip or zlib, told by content: `Content-Encoding` is the client's to falsify."""
    try:
        if body.startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
                plain = file.read(limit + 1)
        elif _has_zlib_header(body):
            inflater = zlib.decompressobj()
            plain = inflater.decompress(body, limit + 1)
            if not inflater.eof and len(plain) <= limit:
                raise EOFError
        else:
            return body
    except (OSError, EOFError, zlib.error):
        raise NotJson("the body is compressed, but damaged or cut short") from None
    check_size(plain, limit)
    return plain


def _has_zlib_header(body: bytes) -> bool:
    """RFC 1950: deflate, no preset dictionary (which rules out the text `80`), checksum."""
    header = int.from_bytes(body[:2])
    return header & 0x8F20 == 0x0800 and header % 31 == 0


def _parse_tolerantly(body: bytes, exact: bool) -> Any:
    if not body:
        raise NotJson("the body is empty")
    encoding = json.detect_encoding(body)
    try:
        text = body.decode(encoding, "surrogatepass")
    except UnicodeDecodeError:
        text = body.decode(encoding, "replace")  # as JavaScript servers do
    if _too_deep(text):
        raise NotJson(f"the body is nested more than {MAX_DEPTH} levels deep")
    try:
        return (_EXACT if exact else _APPROXIMATE).decode(text)
    except json.JSONDecodeError as error:
        cause = f"the body is not JSON (at character {error.pos})"
    except RecursionError:
        cause = "the body is nested too deeply"
    # Raised out here so that it holds no link to the parser's error, which keeps the body.
    raise NotJson(cause)


def _too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return False
    steps = map(_DEPTH_STEP.__getitem__, _ALL_BUT_BRACKETS.sub("", text))
    return any(map(MAX_DEPTH.__lt__, accumulate(steps)))


def _exact_number(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return _NAN
    return number if abs(number.adjusted()) <= MAX_EXPONENT else _NAN


def _exact_integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= MAX_INT_DIGITS else Decimal(text)


def _approximate_integer(text: str) -> int | float:
    return int(text) if len(text) <= MAX_INT_DIGITS else float(text)


_EXACT = json.JSONDecoder(
    parse_float=_exact_number, parse_int=_exact_integer, parse_constant=Decimal
)
_APPROXIMATE = json.JSONDecoder(parse_int=_approximate_integer)
