import pytest

from meter import protocol as p

ERROR = {"code": -32601, "message": "no"}


def rpc(**fields):
    return {"jsonrpc": "2.0"} | fields


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (rpc(id=0, method="ping"), "request"),
        (rpc(id="", method="ping"), "request"),
        (rpc(method="tools/call"), "notification"),
        (rpc(id=1, result=None), "response"),
        (rpc(id=1, error=ERROR), "response"),
        (rpc(id=None, error=ERROR), "response"),
        (rpc(error=ERROR), "response"),
    ],
)
def test_valid_kinds(value, kind):
    assert p.kind_of(value) == p.read_message(value).kind == kind
    assert p.read_message(value).reason is None


@pytest.mark.parametrize(
    ("value", "reason", "kept_id"),
    [
        *[(rpc(id=id, method="ping"), "id must", None) for id in (None, 1.5, 1.0, True, [])],
        ({"id": 3, "method": "ping"}, "jsonrpc", 3),
        (rpc(jsonrpc=2.0, id="a", method="ping"), "jsonrpc", "a"),
        (rpc(id=3, method=None), "method must", 3),
        (rpc(id=3), "no method, result or error", 3),
        (rpc(id=3, result={}, error=ERROR), "both", 3),
        (rpc(id=None, result={}), "id must", None),
        (rpc(id=3, error="no"), "error must", 3),
        (rpc(id=3, error=ERROR | {"code": True}), "error.code", 3),
        (rpc(id=3, error={"code": 1}), "error.message", 3),
        ([rpc(id=3, method="ping")], "object", None),
    ],
)
def test_invalid_messages_say_why_and_keep_a_valid_id(value, reason, kept_id):
    message = p.read_message(value)
    assert p.kind_of(value) is message.kind is p.Kind.INVALID
    assert reason in message.reason
    assert message.id == kept_id


def test_error_codes():
    assert {code.name: code for code in p.ErrorCode} == {
        "PARSE_ERROR": -32700,
        "INVALID_REQUEST": -32600,
        "METHOD_NOT_FOUND": -32601,
        "INVALID_PARAMS": -32602,
        "INTERNAL_ERROR": -32603,
        "HEADER_MISMATCH": -32020,
        "REQUEST_CANCELLED": -32800,
    }


def test_what_is_built_reads_back():
    request = p.build_request(1, "tools/call", {"name": "a"})
    assert p.read_message(request) == p.Message(p.Kind.REQUEST, 1, "tools/call", {"name": "a"})
    assert p.build_notification("ping") == rpc(method="ping")
    assert p.read_reply(p.build_result("a", {})) == p.ResultReply("a", {})
    error = p.build_error(None, p.ErrorCode.PARSE_ERROR, "bad", data=[])
    assert p.read_reply(error) == p.ErrorReply(None, -32700, "bad", [])


@pytest.mark.parametrize("id", [None, True, 1.5])
def test_an_invalid_message_cannot_be_built(id):
    with pytest.raises(p.ProtocolError, match="id must"):
        p.build_request(id, "ping")


@pytest.mark.parametrize("value", [1, rpc(id=1), rpc(id=1, method="a", result={}), {"result": 1}])
def test_unreadable_replies(value):
    assert isinstance(p.read_reply(value), p.UnreadableReply)


def test_a_reply_with_a_rounded_id_is_still_read():
    assert p.read_reply(rpc(id=1e21, result={})) == p.ResultReply(None, {})


def test_replies_match_by_type_and_value():
    replies = [rpc(id=id, result={}) for id in (None, True, 1.0, "1", 1)]
    assert p.reply_to(replies, 1) is replies[4]
    assert p.reply_to(replies, "1") is replies[3]
    assert p.reply_to(replies, 2) is None
    assert p.reply_to(replies, None) is None
