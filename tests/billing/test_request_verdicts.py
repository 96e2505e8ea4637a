"""The verdict on a call when only its request is known."""

import base64
import gzip
import json

import pytest

from tests.exchanges import call, exchange, further, message, modern_headers

BOOK = """
[tools]
search = "0.01"
book = { price = "1.00", interactive = true }
[resources]
"file:///premium/*" = "0.02"
[prompts]
legal = "0.10"
"""
SEARCH = json.dumps(message())
VERSIONED = message(_meta={"io.modelcontextprotocol/protocolVersion": "2025-11-25"})


def without(value, key):
    return {name: part for name, part in value.items() if name != key}


@pytest.fixture
def desk(sqlite_desk):
    sqlite_desk.publish(BOOK)
    return sqlite_desk


@pytest.mark.parametrize(
    ("body", "headers", "verdict"),
    [
        ("", {}, "held unreadable"),
        (SEARCH[:-5], {}, "held unreadable"),
        ("", modern_headers(), "held unreadable"),
        (without(message(), "id"), {}, "free not_a_request"),
        ({"jsonrpc": "2.0", "id": 1, "result": {}}, {}, "free not_a_request"),
        ('"text"', {}, "free invalid_request"),
        ("[]", {}, "free invalid_request"),
        (message(None), {}, "free invalid_request"),
        (message(None, uri="search"), {}, "free invalid_request"),
        (message(rpc_id=None), {}, "held invalid_request"),
        (message(rpc_id=1.5), {}, "held invalid_request"),
        (without(message(), "jsonrpc"), {}, "held invalid_request"),
        (message(None, method="tasks/get", taskId="t"), {}, "free task_poll"),
        (message(None, method="tools/list"), {}, "free not_metered"),
        (message(None, method="message/send"), {}, "free not_metered"),
        (message("file:///open", method="resources/read"), {}, "free not_metered"),
        (message("file:///premium/a", method="resources/read", name="x"), {}, "billed requested"),
        (message("legal", method="prompts/get"), {}, "billed requested"),
        (message("search", method="prompts/get"), {}, "free not_metered"),
        (message(), {**modern_headers(), "mcp-name": "=?base64?!!!?="}, "held bad_sentinel"),
        (message(), without(modern_headers(), "mcp-name"), "held header_mismatch"),
        (message(), without(modern_headers(), "mcp-method"), "held header_mismatch"),
        (message(), modern_headers("cheap"), "held header_mismatch"),
        (VERSIONED, modern_headers(), "held header_mismatch"),
        (message(), {"mcp-name": "=?base64?!!!?="}, "billed requested"),
        (message(), modern_headers(), "billed requested"),
        (message("Search"), {}, "held unpriced"),
    ],
)
def test_the_first_row_that_fits_decides(desk, body, headers, verdict):
    desk.feed(exchange(body, headers=headers))
    assert desk.verdicts() == [verdict]


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + SEARCH.encode(),
        SEARCH.encode("utf-16"),
        gzip.compress(SEARCH.encode()),
        SEARCH.replace('"name"', '"arguments": {"a": NaN, "b": "\\ud800"}, "name"').encode(),
        SEARCH.replace('"name"', '"name": "free", "name"').encode(),
        SEARCH.replace("tools/call", "tools/c\\u0061ll").encode(),
    ],
)
def test_what_servers_run_is_billed(desk, body):
    request = {"body_base64": base64.b64encode(body).decode()}
    desk.feed(exchange(request=request))
    assert desk.amount(tool="search") == "0.01"


def test_a_batch_is_one_row_per_member(desk):
    desk.feed(exchange([message(), without(message(), "id"), 7, message(rpc_id=2)], id="b"))
    assert [(row["id"], row["status"]) for row in desk.calls()] == [
        ("b#0", "billed"),
        ("b#1", "free"),
        ("b#2", "free"),
        ("b#3", "billed"),
    ]


def test_a_batch_over_the_limit_is_held_whole(desk):
    desk.feed(exchange([message()] * 1001))
    assert desk.verdicts() == ["held unreadable"]
    assert "1000 members" in desk.calls()[0]["detail"]


def test_a_parameter_header_only_adds_a_flag(desk):
    desk.feed(call("search", {"q": "a"}, headers={**modern_headers(), "mcp-param-q": "b"}))
    assert [(row["status"], row["flags"]) for row in desk.calls()] == [
        ("billed", ["param_mismatch"])
    ]


@pytest.mark.parametrize(
    ("body", "headers", "verdict"),
    [
        ("", modern_headers("天気"), "billed requested"),
        (" " * (1 << 20) + "{}", modern_headers("天気"), "billed requested"),
        ("", modern_headers(None, "tools/list"), "free not_metered"),
        ("", modern_headers("t", "tasks/get"), "free task_poll"),
        ("", {**modern_headers(), "mcp-name": "=?base64?/w==?="}, "held bad_sentinel"),
        ("", modern_headers(None), "held unreadable"),
        ("", without(modern_headers("天気"), "mcp-protocol-version"), "held unreadable"),
        ("not json", modern_headers("天気"), "held unreadable"),
        ("", modern_headers("book"), "held unverified_round"),
    ],
    ids=range(9),
)
def test_trusted_headers_stand_in_for_a_missing_body(sqlite_desk, body, headers, verdict):
    sqlite_desk.publish("trust_headers = true\n" + BOOK.replace("search", '"天気"'))
    sqlite_desk.feed(exchange(body, headers=headers))
    assert sqlite_desk.verdicts() == [verdict]


def test_billing_on_delivery_waits_for_the_response(sqlite_desk):
    sqlite_desk.publish('bill_on = "delivery"\n' + BOOK)
    sqlite_desk.feed(call(id="a"))
    assert sqlite_desk.verdicts() == ["held awaiting_response"]
    sqlite_desk.feed(exchange(id="a", response={"status": 200}))
    assert sqlite_desk.verdicts() == ["billed requested"]


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        (further("book", {"b": 2, "a": 1}), "free continuation"),
        (further("book", {"a": 1, "b": 2}, time="2026-03-03T10:00:00Z"), "free continuation"),
        (further("book", {"a": 1, "b": 2}, time="2026-03-03T10:00:00.000001Z"), "billed requested"),
        (further("book", {"a": 1, "b": 3}), "billed requested"),
        (further("book", {"a": 1, "b": 2}, customer="globex"), "billed requested"),
        (further("book", {"a": 1, "b": 2}, server="eu"), "billed requested"),
        (call("book", {"a": 1, "b": 2}), "billed requested"),
    ],
)
def test_only_an_identical_call_within_a_day_is_a_further_round(desk, second, verdict):
    desk.feed(second)
    desk.feed(call("book", {"a": 1, "b": 2}, id="first"))
    assert desk.verdicts() == ["billed requested", verdict]


def test_a_further_round_of_a_plain_tool_is_held(desk):
    desk.feed(call(), further())
    assert desk.verdicts() == ["billed requested", "held unverified_round"]


def test_a_call_takes_ten_further_rounds(desk):
    desk.feed(call("book"), *(further("book") for _ in range(12)))
    rest = ["billed requested", "free continuation"]
    assert desk.verdicts() == ["billed requested", *["free continuation"] * 10, *rest]


def test_a_request_that_would_not_run_opens_no_call(desk):
    desk.feed(exchange(without(message("book"), "id")), further("book"))
    assert desk.verdicts() == ["free not_a_request", "billed requested"]


def test_a_name_too_long_to_match_is_held(sqlite_desk):
    sqlite_desk.publish('[resources]\n"https://y/*.pdf*" = "1"')
    uri = f"https://y/{'a' * 800}.pdf?x={'b' * 300}"
    sqlite_desk.feed(exchange(message(uri, method="resources/read")))
    assert sqlite_desk.verdicts() == ["held unreadable"]
