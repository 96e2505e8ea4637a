import gzip
import json
import math
import pickle
import tracemalloc
import zlib
from decimal import Decimal

import pytest

from meter.protocol import MAX_BODY, NotJson, TooLarge, parse_json

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "天気"}}
TEXT = json.dumps(CALL, ensure_ascii=False)
RAW = TEXT.encode()
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
SPELLINGS = {name: TEXT.encode(name) for name in ENCODINGS} | {
    "text": TEXT,
    "text with a BOM": "\ufeff" + TEXT,
    "UTF-16 logged as text": json.dumps(CALL).encode("utf-16-le").decode(),
    "gzip": gzip.compress(RAW),
    "gzip in two members": gzip.compress(RAW[:9]) + gzip.compress(RAW[9:]),
    "gzip of UTF-16": gzip.compress(TEXT.encode("utf-16")),
    "zlib": zlib.compress(RAW),
    "escaped letters": TEXT.replace("tools/call", r"\u0074ools\/call"),
    "repeated key": '{"method":"ping",' + TEXT[1:],
}
UNREADABLE = {
    "empty": b"",
    "blank": b" \n",
    "binary": bytes(range(256)),
    "cut short": RAW[:-3],
    "two values": RAW + RAW,
    "cut gzip": gzip.compress(RAW)[:-9],
    "cut zlib": zlib.compress(RAW)[:-2],
    "false gzip": b"\x1f\x8b" + RAW,
    "deep arrays": b"[" * 100_000 + b"]" * 100_000,
    "deep objects": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "deep UTF-16": ("[" * 100_000).encode("utf-16"),
    "unclosed string of quotes": b"[]" * 600 + b'"' + b'\\"' * 400_000,
    "many empty gzip members": gzip.compress(b"") * 20_000,
}
both_modes = pytest.mark.parametrize("exact", [False, True])


@both_modes
@pytest.mark.parametrize("name", SPELLINGS)
def test_what_servers_run_is_read(name, exact):
    assert parse_json(SPELLINGS[name], exact=exact) == CALL


@both_modes
@pytest.mark.parametrize("name", UNREADABLE)
def test_unreadable_bodies(name, exact):
    with pytest.raises(NotJson):
        parse_json(UNREADABLE[name], exact=exact)


@both_modes
def test_values_that_the_fast_parser_refuses(exact):
    assert parse_json(rb'"\ud800"', exact=exact) == "\ud800"
    assert parse_json('"\ud800"', exact=exact) == "\ud800"
    assert parse_json(b'"a\xffb"', exact=exact) == "a\ufffdb"
    nan, *infinities = parse_json(b"[NaN, Infinity, -Infinity]", exact=exact)
    assert math.isnan(nan)
    assert infinities == [math.inf, -math.inf]


def test_digits_that_resemble_a_zlib_header():
    assert parse_json(b"80", exact=True) == 80


def test_brackets_in_strings_and_side_by_side_are_not_depth():
    value = ['\\"[' * 2000, *[[]] * 2000]
    assert parse_json(json.dumps(value), exact=True) == value


def test_exact_numbers():
    numbers = parse_json(b"[0.10000000000000000001, 1e2, 7, 18446744073709551617]", exact=True)
    assert numbers == [Decimal("0.10000000000000000001"), 100, 7, 2**64 + 1]
    assert [type(number) for number in numbers] == [Decimal, Decimal, int, int]


def test_an_integer_of_a_million_digits():
    digits = "7" * 1_000_000
    assert parse_json(digits) == math.inf
    assert str(parse_json(digits, exact=True)) == digits


@pytest.mark.parametrize("text", ["1e999999999", "1e-999999999", "1e" + "9" * 50, "0e-99999"])
def test_an_absurd_exponent_has_no_exact_value(text):
    assert parse_json(text, exact=True).is_nan()


def test_a_huge_id_stays_an_integer():
    assert parse_json(b'{"id": 18446744073709551617}') == {"id": 2**64 + 1}


def test_the_limit_is_inclusive_and_comes_before_parsing():
    assert parse_json(b"1".ljust(MAX_BODY)) == 1
    with pytest.raises(TooLarge, match="1048577") as caught:
        parse_json(b"x" * (MAX_BODY + 1))
    assert pickle.loads(pickle.dumps(caught.value)).size == MAX_BODY + 1


def test_text_is_measured_in_bytes():
    with pytest.raises(TooLarge) as caught:
        parse_json('"天気"', limit=7)
    assert caught.value.size == 8


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_bomb_is_inflated_only_to_the_limit(compress):
    assert parse_json(compress(b"1".ljust(1000)), limit=1000) == 1
    bomb = compress(b" " * 30 * MAX_BODY)
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            parse_json(bomb)
        assert tracemalloc.get_traced_memory()[1] < 5 * MAX_BODY
    finally:
        tracemalloc.stop()


def test_an_error_holds_nothing_of_the_body():
    with pytest.raises(NotJson) as caught:
        parse_json(b'{"token": hunter2}')
    assert "hunter2" not in repr(caught.value)
    assert caught.value.__context__ is None
