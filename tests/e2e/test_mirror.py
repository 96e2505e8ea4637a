"""The official client and server, each real proxy and the daemon: bills from requests alone."""

import json
from contextlib import suppress
from decimal import Decimal

import pytest

from tests.daemon import Daemon
from tests.e2e.ledger import assert_soon, bills, verdicts
from tests.e2e.shop import LEGACY, MODERN, PRICES, connect
from tests.proxies.rig import call_body, post, proxy, stand_in_server

FORGED = {
    "Meter-Customer": "someone-else",
    "Meter-Request-Id": "always-the-same",
    "Meter-Time": "2001-01-01T00:00:00Z",
    "Meter-Server": "free",
    "Meter-Token": "wrong",
}


@pytest.mark.parametrize("name", ["nginx", "traefik", "haproxy"])
async def test_the_bill_is_exact_whatever_a_client_forges(name, shop, tmp_path):
    with Daemon(tmp_path, prices=PRICES, env={"METER_TAP_TOKEN": "tap-token"}) as daemon:
        daemon.run("customers", "add-key", "acme", stdin="private-key-1")
        daemon.run("customers", "add-key", "globex", stdin="private-key-2")
        flags = ["--server", "shop"]
        with proxy(name, shop.port, daemon.tap_port, *flags, token="tap-token") as front:
            for mode, key in [(MODERN, "private-key-1"), (LEGACY, "private-key-2")]:
                headers = {**FORGED, "Authorization": f"Bearer {key}"}
                async with connect(front.port, mode, headers) as client:
                    for _ in range(3):
                        await client.call_tool("search", {"q": "private"})
                    await client.call_tool("天気", {})
                    await client.call_tool("broken", {})
                    await client.call_tool("book", {"guest": "private"})
                    await client.call_tool("missing", {})

            each = (6, 1, Decimal("0.006") + Decimal("0.01") + Decimal("0.05") + 1)
            assert_soon(lambda: bills(daemon), {"acme": each, "globex": each})
            calls = daemon.json("calls")
            assert {call["server"] for call in calls} == {"shop"}
            assert not any(call["time"].startswith("2001") for call in calls)

            daemon.stop()
            for mode in (MODERN, LEGACY):
                async with connect(front.port, mode) as client:
                    result = await client.call_tool("search", {"q": "private"})
                    assert result.content[0].text == "private hits"
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"private" not in file.read_bytes(), file


@pytest.mark.parametrize(
    ("name", "source"), [("nginx", "$http_x_customer"), ("haproxy", "req.hdr(x-customer)")]
)
async def test_a_status_log_frees_refusals_and_shows_what_meter_missed(name, source, shop, daemon):
    acme = {"X-Customer": "acme"}
    with proxy(name, shop.port, daemon.tap_port, "--customer-from", source, log=True) as front:
        async with connect(front.port, MODERN, acme) as client:
            await client.call_tool("search", {"q": "tea"})
            await client.call_tool("broken", {})
            assert post(front.port, call_body("天気"), acme)[0] >= 400
            assert_soon(lambda: bills(daemon), {"acme": (3, 0, Decimal("0.062"))})
            daemon.stop()
            await client.call_tool("search", {"q": "tea"})
        front.records(6)  # with server/discover and tools/list
        daemon.run("import", front.log)

    assert bills(daemon) == {"acme": (2, 1, Decimal("0.052"))}
    found = verdicts(daemon)
    assert found["天気", "free", "error"] == found["broken", "billed", "requested"] == 1
    assert [reason for _, status, reason in found if status == "held"] == ["unreadable"]


@pytest.mark.parametrize("name", ["nginx", "traefik", "haproxy"])
def test_no_header_that_a_server_accepts_keeps_a_call_from_the_tap(name, daemon, monkeypatch):
    # Real servers take more than the stand-in's parser would.
    monkeypatch.setattr("http.client._MAXHEADERS", 10_000)
    monkeypatch.setattr("http.client._MAXLINE", 1_000_000)
    odd = [
        {},
        {"X-Odd": "\x01"},
        {"X-Odd": b"\xff"},
        {"Mcp-Name": b"\xff", "Mcp-Protocol-Version": "\x7f"},
        {"Authorization": b"Bearer \xff"},
        {"Content-Encoding": "br"},
        {"Expect": "100-continue"},
        {"Connection": "Upgrade", "Upgrade": "websocket"},
        {"X-Long": "x" * 8100},
        {"X-Long": "x" * 200_000},
        {f"X-{number}": "x" for number in range(3000)},
    ]
    with stand_in_server() as server, proxy(name, server.port, daemon.tap_port) as front:
        for number, headers in enumerate(odd):
            with suppress(ConnectionError):  # a proxy may refuse by hanging up
                post(front.port, call_body(f"tool-{number}"), headers)
        ran = {json.loads(each.body)["params"]["name"] for each in server.received}
        assert "tool-0" in ran
        assert_soon(lambda: ran - {call["tool"] for call in daemon.json("calls")}, set())
