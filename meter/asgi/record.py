"""Turns a captured exchange into its record, with the response cut down to what verdicts need."""

import base64
import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from meter.protocol import read_response

# A shape is KEEP, BLANK, or the shapes of an object's members ("*" for all that are not named).
_KEEP = "keep"  # a string, number or literal; an object or array emptied
_BLANK = "blank"  # only the type, and whether a string was blank
_ERROR = {"code": _KEEP, "message": _BLANK}
# Unknown keys stay, since they make these two namespaces malformed.
_META = {
    "meter": {"usage": {"*": _KEEP}, "*": _BLANK},
    "salvor": {"sleep_until": _KEEP, "suspend": {"kind": _KEEP, "*": _BLANK}, "*": _BLANK},
}
_TOOL_RESULT = {"resultType": _KEEP, "isError": _KEEP, "content": _BLANK, "_meta": _META}
_TASK = {"taskId": _KEEP, "status": _KEEP, "error": _ERROR, "result": _TOOL_RESULT}
_MESSAGE = {
    "jsonrpc": _KEEP,
    "id": _KEEP,
    "method": _KEEP,
    "error": _ERROR,
    "result": {"task": _TASK, **_TOOL_RESULT, **_TASK},
    "params": _TASK,
}


@dataclass(frozen=True)
class Exchange:
    """A body is None when it could not be kept whole."""

    id: str
    time: float
    customer: str | None
    server: str | None
    key_sha256: str | None
    request_headers: dict[str, str]
    request_body: list[bytes] | None
    status: int
    content_type: str
    response_body: list[bytes] | None


def record_line(exchange: Exchange) -> bytes:
    request: dict[str, Any] = {"method": "POST", "headers": exchange.request_headers}
    if exchange.request_body is None:
        request["truncated"] = True
    else:
        request["body_base64"] = base64.b64encode(b"".join(exchange.request_body)).decode()
    record = {
        "id": exchange.id,
        "time": f"{exchange.time:.6f}",
        "customer": exchange.customer,
        "server": exchange.server,
        "key_sha256": exchange.key_sha256,
        "request": request,
        "response": {"status": exchange.status, **_response_body(exchange)},
    }
    known = {key: value for key, value in record.items() if value is not None}
    return json.dumps(known, separators=(",", ":")).encode() + b"\n"


def _response_body(exchange: Exchange) -> dict[str, Any]:
    # Outside 2xx the status says it all, so an error page is not worth a hold.
    unreadable = {"truncated": True} if 200 <= exchange.status < 300 else {}
    if exchange.response_body is None:
        return unreadable
    raw = b"".join(exchange.response_body)
    if not raw and not exchange.content_type.lower().startswith("text/event-stream"):
        return {}
    read = read_response(raw, exchange.content_type)
    messages = [
        _cut(message, _MESSAGE)
        for message in read.notifications
        if message["method"].startswith("notifications/tasks")
    ] + [_cut(reply, _MESSAGE) for reply in read.replies]
    if read.stream:
        # The comment shows that the stream was recorded, and the id that a client could resume it.
        body = ": recorded\nid: present\n\n" if read.resumable else ": recorded\n\n"
        body += "".join(f"data: {message}\n\n" for message in messages)
    elif messages:
        body = messages[0] if len(messages) == 1 else f"[{','.join(messages)}]"
    else:
        return unreadable
    headers = {"content-type": "text/event-stream" if read.stream else "application/json"}
    return {"headers": headers, "body": body, **(unreadable if read.problem else {})}


def _cut(value: object, shape: object) -> str:
    if isinstance(value, dict):
        shapes = shape if isinstance(shape, dict) else {}
        members = (
            f"{json.dumps(key)}:{_cut(member, inner)}"
            for key, member in value.items()
            if (inner := shapes.get(key, shapes.get("*")))
        )
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return "[]"
    if shape == _KEEP or value is None or isinstance(value, bool):
        return str(value) if isinstance(value, Decimal) else json.dumps(value)
    if isinstance(value, str):
        return '"omitted"' if value.strip() else '""'
    return "0"
