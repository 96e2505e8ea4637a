"""Exchange records, written briefly."""

import itertools
import json
from pathlib import Path

from meter.protocol import encode_sentinel

DATA = Path(__file__).parent / "data"
MODERN = "2026-07-28"
MARCH = "2026-03-02T10:00:00Z"

_ids = itertools.count()


def message(tool="search", arguments=None, *, rpc_id=1, method="tools/call", **params):
    if tool is not None:
        params["uri" if method == "resources/read" else "name"] = tool
    if arguments is not None:
        params["arguments"] = arguments
    return {"jsonrpc": "2.0", "id": rpc_id, "method": method, "params": params}


def modern_headers(tool="search", method="tools/call"):
    headers = {"mcp-protocol-version": MODERN, "mcp-method": method}
    return headers if tool is None else {**headers, "mcp-name": encode_sentinel(tool)}


def exchange(
    body=None, *, id=None, time=MARCH, customer="acme", headers=None, response=None, **more
):
    """`body` is a message, a batch or text. With None there is no request half."""
    record = {"id": id or f"x{next(_ids):08}", "time": time, "customer": customer, **more}
    if body is not None:
        text = body if isinstance(body, str) else json.dumps(body)
        record["request"] = {"method": "POST", "headers": headers or {}, "body": text}
    if response is not None:
        record["response"] = response
    return record


def call(tool="search", arguments=None, *, params=None, **options):
    return exchange(message(tool, arguments, **(params or {})), **options)


def further(tool="search", arguments=None, **options):
    return call(tool, arguments, params={"requestState": "state"}, **options)


def result(rpc_id=1, **fields):
    return {"jsonrpc": "2.0", "id": rpc_id, "result": fields}


def error(rpc_id=1):
    return {"jsonrpc": "2.0", "id": rpc_id, "error": {"code": -32602, "message": "no"}}


def answer(reply, status=200):
    return {
        "status": status,
        "headers": {"content-type": "application/json"},
        "body": json.dumps(reply),
    }


def stream(*events, prefix=": open\n\n"):
    body = prefix + "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return {"status": 200, "headers": {"content-type": "text/event-stream"}, "body": body}


def delivered(**fields):
    return answer(result(content=[], **fields))


def asked():
    return answer(result(resultType="input_required", requestState="state"))


def halves(record):
    """The record as its request alone and its response alone."""
    return [
        {key: value for key, value in record.items() if key != other}
        for half, other in (("request", "response"), ("response", "request"))
        if half in record
    ]


def recorded():
    """Traffic of the official SDK through nginx, and the book that it is billed under."""
    lines = (DATA / "sdk-through-nginx.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines], (DATA / "sdk-prices.toml").read_text("utf-8")


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)
