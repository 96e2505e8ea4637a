"""Asking a running daemon what it made of the traffic."""

import time
from collections import Counter
from decimal import Decimal


def verdicts(daemon, *filters):
    """How many tool calls have each (tool, status, reason)."""
    return Counter(
        (call["tool"], call["status"], call["reason"])
        for call in daemon.json("calls", *filters)
        if call["method"] in ("tools/call", None) and call["reason"] != "not_a_request"
    )


def bills(daemon):
    """Each customer's (billed calls, held calls, amount)."""
    return {
        row["customer"]: (row["billed"], row["held"], Decimal(row["amount"]))
        for row in daemon.json("report", "--by", "customer", "--period", "all")["rows"]
    }


def assert_soon(read, expected, seconds=20):
    """Copies and log lines arrive a moment after the client has its answer."""
    deadline = time.monotonic() + seconds
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert found == expected, f"found {found}, expected {expected}"
