import json

import pytest

from meter import protocol as p


def envelope(**message):
    return p.read_envelope(json.dumps(message))


def test_only_the_envelope_is_taken():
    read = envelope(id=7, method="tools/call", params={"name": "search"}, extra=[1])
    assert read == p.Envelope("tools/call", "7", "search", {})
    assert not read.notification


@pytest.mark.parametrize(
    ("id", "text"),
    [("a", "a"), ("", ""), (0, "0"), (1.5, "1.5"), (2**70, str(2**70))]
    + [(id, None) for id in (None, True, [], {})],
)
def test_id(id, text):
    assert envelope(id=id).id == text
    assert envelope(id=id).notification is (text is None)


@pytest.mark.parametrize(
    ("params", "target"),
    [
        ({"name": "a", "uri": "b"}, "a"),
        ({"uri": "b"}, "b"),
        ({"name": None, "uri": "b"}, "b"),
        ({"name": 5, "uri": "b"}, None),
        ({"uri": []}, None),
        (["name"], None),
    ],
)
def test_target(params, target):
    assert envelope(params=params).target == target


def test_arguments_in_header_form():
    kept = {"s": " é ", "i": -42, "big": 2**70 + 1, "t": True, "f": False}
    left_out = {"float": 42.0, "huge": 1e30, "null": None, "array": [1], "object": {"a": 1}}
    assert envelope(params={"arguments": kept | left_out}).arguments == {
        "s": " é ",
        "i": "-42",
        "big": "1180591620717411303425",
        "t": "true",
        "f": "false",
    }


def test_fields_of_the_wrong_type_are_absent():
    assert envelope(method=1, params={"arguments": [1]}) == p.Envelope(None, None, None, {})


def test_a2a_uses_the_same_envelope():
    read = envelope(jsonrpc="2.0", id="r1", method="message/send", params={"message": {}})
    assert read == p.Envelope("message/send", "r1", None, {})


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        (b"{}".ljust(p.MAX_BODY + 1), p.TooLarge),
        (b"", p.NotJson),
        (b"{", p.NotJson),
        (b'[{"method":"ping"}]', p.NotAnObject),
        (b'"ping"', p.NotAnObject),
    ],
    ids=["large", "empty", "cut", "batch", "string"],
)
def test_three_distinct_failures(body, failure):
    with pytest.raises(p.ProtocolError) as caught:
        p.read_envelope(body)
    assert type(caught.value) is failure


def test_request_meta():
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "mcp", "version": 2},
        "traceparent": "00-ab-cd-01",
    }
    read = p.read_request_meta({"params": {"_meta": meta}})
    assert read == p.RequestMeta("2026-07-28", "mcp", None, "00-ab-cd-01")
    assert p.read_request_meta({"params": 1}) == p.RequestMeta(None, None, None, None)


def test_further_rounds():
    assert p.claims_further_round({"params": {"inputResponses": {}}})
    assert p.claims_further_round({"params": {"requestState": ""}})
    assert not p.claims_further_round({"params": {"requestState": None}})
    assert not p.claims_further_round({})
