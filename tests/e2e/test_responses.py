"""The official client and server with responses recorded, by nginx with njs or the middleware."""

import asyncio
from contextlib import contextmanager
from decimal import Decimal

import pytest

from meter.asgi import MeterMiddleware
from tests.daemon import Daemon
from tests.e2e.ledger import assert_soon, bills, verdicts
from tests.e2e.recorded import ACME, through_njs
from tests.e2e.shop import (
    GET_TASK,
    LEGACY,
    MODERN,
    POLLS_UNTIL_DONE,
    PRICES,
    Shop,
    TaskParams,
    cancel_slow,
    connect,
    serving,
)
from tests.proxies.rig import call_body, post


@contextmanager
def njs(tmp_path):
    with Daemon(tmp_path, prices=PRICES) as daemon, through_njs(daemon) as (front, shop):
        yield daemon, front.port, shop, lambda: daemon.run("import", front.log)


@contextmanager
def middleware(tmp_path):
    shop = Shop()
    with Daemon(tmp_path, prices=PRICES, env={"METER_TAP_TOKEN": "tap-token"}) as daemon:
        app = MeterMiddleware(
            shop.app,
            url=f"http://127.0.0.1:{daemon.api_port}",
            token="tap-token",
            customer=lambda scope: dict(scope["headers"])[b"x-customer"].decode(),
        )
        with serving(app) as port:
            yield daemon, port, shop, app.flush
            shop.go_on.set()
        assert app.dropped == 0


@pytest.fixture(params=[njs, middleware])
def recorded(request, tmp_path):
    """The daemon, the port to call, the server, and a function that gives the verdicts so far."""
    with request.param(tmp_path) as (daemon, port, shop, deliver):

        def settled():
            deliver()
            return verdicts(daemon)

        yield daemon, port, shop, settled


@pytest.mark.parametrize("mode", [MODERN, LEGACY])
async def test_only_what_was_delivered_is_billed(recorded, mode, tmp_path):
    daemon, port, _, settled = recorded
    async with connect(port, mode, {**ACME, "Authorization": "Bearer private"}) as client:
        await client.call_tool("search", {"q": "private"})
        await client.call_tool("book", {"guest": "private"})  # asks two questions
        await client.call_tool("summarize", {"pages": 4, "text": "private"})
        await client.call_tool("export", {})  # four megabytes
        await client.call_tool("approve", {"key": "sleep_until"})
        await client.call_tool("approve", {"key": "sleepUntil"})
        await client.call_tool("broken", {})
        await client.call_tool("missing", {})
    assert post(port, call_body("天気"), ACME)[0] >= 400

    expected = {
        ("search", "billed", "delivered"): 1,
        ("book", "billed", "delivered"): 1,
        ("summarize", "billed", "delivered"): 1,
        ("export", "billed", "delivered"): 1,
        ("approve", "billed", "parked"): 1,
        ("approve", "held", "malformed_meta"): 1,
        ("broken", "free", "tool_error"): 1,
        ("missing", "free", "tool_error"): 1,
        ("天気", "free", "error"): 1,
    }
    if mode == MODERN:
        expected["book", "free", "input_required"] = 2
    assert_soon(settled, expected)
    # 0.002 + 1.00 + (0.001 + 4 * 0.01 + 1200 * 0.000015) + 0.40 + 0.10
    assert bills(daemon) == {"acme": (5, 1, Decimal("1.561"))}
    [held] = daemon.json("calls", "--status", "held")
    assert "sleepUntil" in daemon.run("explain", held["id"]).stdout
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"private" not in file.read_bytes(), file


async def test_a_task_is_billed_once_to_its_tool_and_held_until_then(recorded):
    daemon, port, _, settled = recorded
    async with connect(port, MODERN, ACME) as client:
        await client.call_tool("render", {})  # never polled
        task = TaskParams(task_id=(await client.call_tool("render", {})).content[0].text)
        polls = [await client.request(GET_TASK, task) for _ in range(POLLS_UNTIL_DONE + 2)]
    assert [poll.status for poll in polls] == ["working"] * 5 + ["completed"] * 2
    assert_soon(
        settled, {("render", "billed", "delivered"): 1, ("render", "held", "task_running"): 1}
    )
    assert bills(daemon) == {"acme": (1, 1, Decimal("3.00"))}


async def test_a_cancelled_modern_call_is_free(recorded):
    _, port, _, settled = recorded
    async with connect(port, MODERN, ACME) as client:
        await cancel_slow(client)
    assert_soon(settled, {("slow", "free", "cancelled"): 1})


@pytest.mark.parametrize("mode", [MODERN, LEGACY])
async def test_progress_arrives_while_the_tool_is_still_running(recorded, mode):
    _, port, shop, settled = recorded

    async def on_progress(*_):
        shop.go_on.set()  # the tool ends only once the client has heard from it

    async with connect(port, mode, ACME) as client:
        await asyncio.wait_for(client.call_tool("slow", {}, progress_callback=on_progress), 30)
    assert_soon(settled, {("slow", "billed", "delivered"): 1})


@pytest.mark.parametrize("stop", [None, "stop", "kill"])
async def test_the_log_makes_up_for_a_stop(stop, tmp_path):
    async def visit(mode):
        async with connect(front.port, mode, ACME) as client:
            await client.call_tool("search", {"q": "private"})
            await client.call_tool("broken", {})
            await client.call_tool("book", {"guest": "private"})
            await client.call_tool("summarize", {"pages": 4, "text": "private"})

    log = tmp_path / "followed.jsonl"
    log.touch()
    with (
        Daemon(tmp_path, prices=PRICES, args=["--follow", str(log)]) as daemon,
        through_njs(daemon, "--log", log, log=False) as (front, _),
    ):
        await visit(MODERN)
        if stop:
            getattr(daemon, stop)()
        await visit(MODERN)
        await visit(LEGACY)
        if stop:
            daemon.start()
        await visit(LEGACY)
        assert_soon(lambda: bills(daemon), {"acme": (12, 0, 4 * Decimal("1.061"))})
        assert verdicts(daemon) == {
            ("search", "billed", "delivered"): 4,
            ("broken", "free", "tool_error"): 4,
            ("book", "billed", "delivered"): 4,
            ("book", "free", "input_required"): 4,
            ("summarize", "billed", "delivered"): 4,
        }
        assert b"private" not in log.read_bytes()


async def test_rounds_on_both_sides_of_a_stop_are_one_call(daemon):
    """The first round has its real arguments from the mirror, the others only the log's digest."""
    with through_njs(daemon) as (front, _):
        async with connect(front.port, MODERN, ACME, before_answer=daemon.stop) as client:
            await client.call_tool("book", {"guest": "private"})
        front.records(5)  # with server/discover and tools/list
        daemon.run("import", front.log)
    assert verdicts(daemon) == {
        ("book", "billed", "delivered"): 1,
        ("book", "free", "input_required"): 2,
    }
