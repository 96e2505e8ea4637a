import gzip
import json
from decimal import Decimal

import pytest

from meter import protocol as p

SSE = "text/event-stream"
REPLY = p.build_result(1, {"content": []})
PROGRESS = p.build_notification("notifications/progress", {"progress": 1})
TEXT = json.dumps(REPLY)
any_label = pytest.mark.parametrize("label", [None, "application/json", SSE, "text/plain"])


def stream(*messages):
    return "".join(f"event: message\r\ndata: {json.dumps(each)}\r\n\r\n" for each in messages)


@any_label
@pytest.mark.parametrize(
    "body", [TEXT, TEXT.encode(), "\ufeff\n" + TEXT, gzip.compress(TEXT.encode(), mtime=0), REPLY]
)
def test_json_whatever_the_label(body, label):
    assert p.read_response(body, label) == p.ResponseBody((REPLY,))


@any_label
@pytest.mark.parametrize(
    "body",
    [
        stream(REPLY),
        gzip.compress(stream(REPLY).encode(), mtime=0),
        f"\ufeff: ping\n\ndata:\n\ndata:{TEXT}\r\r",
        "".join(f"data: {line}\n" for line in json.dumps(REPLY, indent=1).split("\n")) + "\n",
        f"data: {TEXT}",
        f"event: message\ndata: {TEXT}\n",
    ],
)
def test_a_stream_whatever_the_label(body, label):
    assert p.read_response(body, label) == p.ResponseBody((REPLY,), stream=True)


def test_the_servers_own_messages_are_not_replies():
    body = p.read_response(stream(PROGRESS, p.build_request(1, "elicitation/create"), REPLY))
    assert body == p.ResponseBody((REPLY,), (PROGRESS,), stream=True)


def test_batches_are_flattened_in_order():
    cancelled = p.build_error("1", -32800, "Request cancelled")
    batch = [cancelled, PROGRESS, REPLY]
    for body in (batch, json.dumps(batch), stream(batch), stream(batch[:2], REPLY)):
        assert p.read_response(body).replies == (cancelled, REPLY)


@pytest.mark.parametrize("id", [1e21, None, 2**70])
def test_a_reply_counts_whatever_its_id(id):
    assert p.read_response(json.dumps(REPLY | {"id": id})).replies == (REPLY | {"id": id},)


@pytest.mark.parametrize("body", ["", ": ping\n\n", stream(PROGRESS), "event: message\r\n"])
def test_a_stream_may_end_with_no_reply(body):
    read = p.read_response(body, "Text/Event-Stream; charset=utf-8")
    assert (read.replies, read.stream, read.resumable, read.problem) == ((), True, False, None)


def test_an_event_id_makes_a_stream_resumable():
    assert p.read_response("id: 1\ndata:\n\n").resumable
    assert p.read_response("id: 1\n\n" + stream(PROGRESS)).resumable
    assert not p.read_response("id:\n\n").resumable


@pytest.mark.parametrize(
    ("body", "label", "problem"),
    [
        ("", None, "empty"),
        ("<html>hunter2", "text/html", "not JSON"),
        (TEXT[:-1], None, "not JSON"),
        ('"hunter2"', None, "unreadable reply"),
        ([[REPLY]], None, "unreadable reply"),
        (REPLY | {"error": {"code": 1, "message": "hunter2"}}, None, "both"),
        (stream(REPLY | {"method": "hunter2"}), SSE, "no method"),
        ("data: hunter2\n\n", SSE, "not JSON"),
        (stream(PROGRESS, REPLY)[:-9], SSE, "ends inside"),
        (stream(PROGRESS)[:-2], SSE, "ends inside"),
        (b"\x1b\x03\x00\xf8 compressed in some other way", SSE, "no event"),
        (gzip.compress(stream(REPLY).encode(), mtime=0)[:-12], SSE, "cut short"),
        (b"data: \x78\x9c\xab\xae\x05\x00\x01\x75\x00\xf9\n\n", SSE, "not JSON"),
    ],
)
def test_problems(body, label, problem):
    read = p.read_response(body, label)
    assert read.replies == ()
    assert problem in read.problem
    assert "hunter2" not in read.problem


def test_a_bad_event_does_not_hide_the_reply():
    read = p.read_response("data: oops\n\n" + stream(REPLY))
    assert read.replies == (REPLY,)
    assert "not JSON" in read.problem


def test_reading_stops_after_too_many_bad_events():
    read = p.read_response("data: oops\n\n" * 100 + stream(REPLY))
    assert read.replies == ()
    assert "not JSON" in read.problem


def test_results_of_several_megabytes():
    reply = p.build_result(1, {"content": "天" * 1_000_000})
    for body in (json.dumps(reply), stream(PROGRESS, reply)):
        assert p.read_response(body).replies == (reply,)
        read = p.read_response(body, limit=p.MAX_BODY)
        assert read.replies == ()
        assert "too large" in read.problem
    assert "too large" in p.read_response(gzip.compress(b": " * 5000), limit=1000).problem


@pytest.mark.parametrize("number", ["3.5", "0.1234567890123456789012", "9" * 25, "1e-400"])
@pytest.mark.parametrize("frame", ["%s", "[%s]", "event: message\ndata: %s\n\n", "data: %s"])
def test_usage_is_the_decimal_that_was_written(number, frame):
    def read(message):
        return p.read_response(frame % json.dumps(message).replace('"NUMBER"', number))

    result = {"_meta": {"meter": {"usage": {"seconds": "NUMBER"}}}}
    task = {"taskId": "t", "status": "completed", "result": result}
    notification = p.build_notification("notifications/tasks", task)
    for found in (
        read(p.build_result(1, result)).replies[0]["result"],
        p.read_task(read(p.build_result(1, task)).replies[0]["result"]).result,
        p.read_task(read(notification).notifications[0]["params"]).result,
    ):
        assert p.read_result(found).usage == {"seconds": Decimal(number)}
