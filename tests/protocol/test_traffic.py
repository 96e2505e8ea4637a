"""Recorded traffic of the official SDK, whole and damaged."""

import json
import random
from collections import Counter

import pytest

from meter import protocol as p
from tests.protocol import fuzz, invariants


def outcome(response):
    body = p.read_response(response["body"], response["headers"]["content-type"])
    assert body.problem is None
    if not body.replies:
        return "no reply"
    reply = p.read_reply(body.replies[0])
    if isinstance(reply, p.ErrorReply):
        return reply.code
    match p.read_result(reply.result):
        case p.Complete(is_error=True):
            return "tool error"
        case p.Complete(park=p.Park()):
            return "parked"
        case p.Complete(usage=usage):
            return "usage" if usage else "delivered"
        case other:
            return type(other).__name__


def test_every_recorded_call_reads():
    outcomes = Counter()
    for line in fuzz.TRAFFIC.read_text(encoding="utf-8").splitlines():
        exchange = json.loads(line)
        if body := exchange["request"].get("body"):
            message = p.parse_json(body)
            assert p.kind_of(message) is not p.Kind.INVALID
            assert p.check_headers(exchange["request"]["headers"], message) == p.HeaderCheck()
            if message.get("method") == "tools/call":
                outcomes[outcome(exchange["response"])] += 1
    assert outcomes == {
        "delivered": 10,
        "usage": 2,
        "parked": 2,
        "tool error": 4,
        "InputRequired": 1,
        "no reply": 1,
        -32800: 1,
    }


@pytest.mark.parametrize("target", ["request", "stream"])
def test_damaged_traffic_keeps_the_invariants(target):
    check, dice = getattr(invariants, f"check_{target}"), random.Random(1)
    for seed in fuzz.seeds(target):
        check(seed)
        for _ in range(5):
            at = dice.randrange(len(seed) + 1)
            check(seed[:at])
            check(seed[:at] + dice.choice(fuzz.WORDS).encode() + seed[at + dice.randrange(3) :])
