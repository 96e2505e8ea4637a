"""What must hold for any bytes at all. The property tests and the fuzzer both run these."""

import contextlib
import itertools

from meter import protocol as p

# Small, so that short compressed inputs reach it.
LIMIT = 64 * 1024


def read_events(chunks):
    reader = p.SseReader()
    events = [event for chunk in chunks for event in reader.feed(chunk)]
    return events, reader.close(), reader.stray_lines


def cut(data, points):
    edges = [0, *sorted(point % (len(data) + 1) for point in points), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def check_stream(data):
    whole = read_events([data])
    assert read_events(cut(data, range(len(data)))) == whole
    assert read_events(cut(data, data[-4:])) == whole

    body = p.read_response(data, "text/event-stream", limit=LIMIT)
    if data.startswith(b"event:") and len(data) < LIMIT - 2:
        # A leading comment takes it off the fast path, and must change nothing.
        slow = p.read_response(b":\n" + data, "text/event-stream", limit=LIMIT)
        assert repr(slow) == repr(body)
    for reply in body.replies:
        assert not isinstance(p.read_reply(reply), p.UnreadableReply)
        task = p.read_task(reply.get("result"))
        result = p.read_result(task.result if task else reply.get("result"))
        if isinstance(result, p.Complete):
            assert all(value.is_finite() and value >= 0 for value in result.usage.values())
        elif isinstance(result, p.MalformedMeta):
            assert result.detail.startswith("_meta")
            assert result.detail.isascii() and result.detail.isprintable()


def check_request(data):
    with contextlib.suppress(p.TooLarge, p.NotJson):
        p.parse_json(data, limit=LIMIT, exact=True)
    try:
        envelope = p.read_envelope(data, limit=LIMIT)
    except (p.TooLarge, p.NotJson, p.NotAnObject):
        return
    assert all(isinstance(value, str) for value in envelope.arguments.values())

    value = p.parse_json(data, limit=LIMIT)
    message = p.read_message(value)
    assert (message.kind is p.Kind.INVALID) == (message.reason is not None)
    assert message.method == envelope.method
    if message.kind is p.Kind.REQUEST:
        assert envelope.id == str(message.id)

    headers = {"mcp-method": envelope.method or "", "mcp-name": envelope.target or ""}
    for name, text in envelope.arguments.items():
        with contextlib.suppress(p.BadSentinel):
            headers[f"mcp-param-{name.lower()}"] = p.encode_sentinel(text)
    assert p.check_headers(headers, value) == p.HeaderCheck()
    assert not p.check_headers(
        headers | {"mcp-protocol-version": "2026-07-28"}, value
    ).param_mismatch
