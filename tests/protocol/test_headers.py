import itertools
from decimal import Decimal

import pytest
from multidict import CIMultiDict, CIMultiDictProxy

from meter.protocol import HeaderCheck, build_request, check_headers, encode_sentinel, is_modern

VERSION = "MCP-Protocol-Version"
MODERN = {VERSION: "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "search"}


def request(method="tools/call", version="2026-07-28", **params):
    meta = {"io.modelcontextprotocol/protocolVersion": version}
    return build_request(1, method, {"name": "search", "_meta": meta} | params)


def check(changes, message):
    """Check both forms of headers, which must agree. None removes a header."""
    headers = {name: value for name, value in (MODERN | changes).items() if value is not None}
    found = check_headers(CIMultiDictProxy(CIMultiDict(headers)), message)
    assert found == check_headers({name.lower(): value for name, value in headers.items()}, message)
    return found


def test_which_versions_are_modern():
    assert all(map(is_modern, ["2026-07-28", "2027-01-01"]))
    legacy = [None, "", "2025-11-25", "2026-07-27", "draft", "2026-13-45", "20260728", "2027-W01-1"]
    assert not any(map(is_modern, [*legacy, "2026-07-28x", "２０２７-01-01"]))


def test_agreement():
    assert check({}, request()) == HeaderCheck()
    assert check({"Mcp-Name": encode_sentinel("天気")}, request(name="天気")) == HeaderCheck()
    assert check({}, request(_meta=None)) == HeaderCheck()
    assert check({"Mcp-Method": "ping", "Mcp-Name": None}, request("ping")) == HeaderCheck()
    assert check({}, {"jsonrpc": "2.0", "id": 1, "result": {}}) == HeaderCheck()


@pytest.mark.parametrize(
    ("changes", "detail"),
    [
        ({"Mcp-Method": None}, "Mcp-Method is missing"),
        ({"Mcp-Name": None}, "Mcp-Name is missing"),
        ({"Mcp-Method": "ping"}, "Mcp-Method disagrees with the body"),
        ({"Mcp-Name": "Search"}, "Mcp-Name disagrees with the body"),
        ({VERSION: "2027-01-01"}, "MCP-Protocol-Version disagrees with the body"),
    ],
)
def test_mismatches(changes, detail):
    assert check(changes, request()) == HeaderCheck("header_mismatch", detail)


def test_a_broken_sentinel_outranks_a_mismatch():
    found = check({"Mcp-Name": "=?base64?!!!?=", "Mcp-Method": None}, request())
    assert found == HeaderCheck("bad_sentinel", "Mcp-Name: the sentinel is not base64")


@pytest.mark.parametrize("version", [None, "2025-11-25", "latest"])
def test_legacy_headers_prove_nothing(version):
    changes = {VERSION: version, "Mcp-Method": "ping", "Mcp-Name": "=?base64?!!!?="}
    assert check(changes, request()) == HeaderCheck()


@pytest.mark.parametrize(
    ("method", "key"),
    [("tools/call", "name"), ("prompts/get", "name"), ("resources/read", "uri")]
    + [(f"tasks/{verb}", "taskId") for verb in ("get", "update", "cancel", "result")],
)
def test_each_method_has_one_naming_member(method, key):
    message = request(method, name="name", uri="uri", taskId="taskId")
    for name in ("name", "uri", "taskId"):
        found = check({"Mcp-Method": method, "Mcp-Name": name}, message)
        assert found.fault == (None if name == key else "header_mismatch")


@pytest.mark.parametrize("name", MODERN)
def test_repeated_headers(name):
    pairs = list(MODERN.items())
    assert check_headers(CIMultiDict(pairs * 2), request()) == HeaderCheck()
    for repeated in ([*pairs, (name, "other")], [(name, "other"), *pairs]):
        found = check_headers(CIMultiDict(repeated), request(_meta=None))
        assert found == HeaderCheck("header_mismatch", f"{name} is repeated with different values")


@pytest.mark.parametrize(
    ("header", "argument", "agrees"),
    [
        ("eu", "eu", True),
        ("EU", "eu", False),
        ("=?base64?IHBhZGRlZCA=?=", " padded ", True),
        ("=?base64?!!!?=", "=?base64?!!!?=", False),
        ("42.0", 42, True),
        ("42", 42.0, True),
        ("42", Decimal("42.0"), True),
        ("42.0", "42", False),
        ("4_2", 42, False),
        ("9007199254740993", 9007199254740992, False),
        ("1e" + "9" * 30, 1, False),
        ("true", True, True),
        ("1", True, False),
        ("null", None, False),
        ("[]", [], False),
    ],
)
def test_param_headers_only_flag(header, argument, agrees):
    message = request(arguments={"other": 1, "reGion": argument})
    for version in ("2026-07-28", None):
        found = check({"Mcp-Param-Region": header, VERSION: version}, message)
        assert found == HeaderCheck(param_mismatch=not agrees)


def test_a_param_header_that_names_no_top_level_argument_is_not_checked():
    message = request(arguments={"where": {"region": "us"}, "\ud800": 1})
    assert check({"Mcp-Param-Region": "eu"}, message) == HeaderCheck()


def test_a_flag_and_a_fault_together():
    found = check({"Mcp-Param-A": "2", "Mcp-Name": None}, request(arguments={"a": 1}))
    assert (found.fault, found.param_mismatch) == ("header_mismatch", True)


def test_repeated_param_headers_that_disagree():
    headers = CIMultiDict([("Mcp-Param-A", "1"), ("Mcp-Param-A", "2")])
    assert check_headers(headers, request(arguments={"a": 1})).param_mismatch


def test_arguments_that_differ_only_in_case_share_a_header():
    names = map("".join, itertools.product("aA", repeat=14))
    message = request(arguments={name: number for number, name in enumerate(names)})
    assert not check({"Mcp-Param-" + "a" * 14: "9000"}, message).param_mismatch
    assert check({"Mcp-Param-" + "a" * 14: "9" * 8000}, message).param_mismatch
