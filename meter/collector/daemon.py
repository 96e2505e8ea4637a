"""Starting a collector's listeners and chores, and stopping them in order."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Final

from aiohttp import web

from meter.billing.instants import now
from meter.collector.alerts import start_alerts
from meter.collector.collector import Collector
from meter.collector.follow import follow
from meter.collector.heartbeat import FROZEN, Heartbeat
from meter.collector.importer import Importer
from meter.collector.listener import IDLE_SECONDS, STOP_SECONDS
from meter.collector.settings import Settings, address_of, listen
from meter.collector.signing_keys import REFRESH_SECONDS
from meter.collector.threads import Lane
from meter.collector.workers import Worker
from meter.errors import MeterError
from meter.operations.coverage import HEARTBEAT_SECONDS
from meter.operations.resettling import catch_up

# Two looks at a file, a publication and its re-settling fit well within two seconds.
POLL_SECONDS: Final = 0.2

logger = logging.getLogger(__name__)


async def serve(
    settings: Settings,
    make_api: Callable[[Collector], web.Application],
    stop: asyncio.Event | None = None,
    on_ready: Callable[[str, str], None] = lambda tap, api: None,
) -> None:
    """Runs until `stop` is set, or with none given, until SIGTERM or SIGINT."""
    if stop is None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    with (
        listen("tap", settings.tap, "METER_TAP_TOKEN", bool(settings.tap_token)) as tap_socket,
        listen("api", settings.api, "METER_ADMIN_TOKEN", bool(settings.admin_token)) as api_socket,
    ):
        addresses = address_of(tap_socket), address_of(api_socket)
        collector = Collector(settings)
        start_alerts(collector)
        heartbeat = Heartbeat(collector.ledger, collector.store)
        runner = web.AppRunner(
            make_api(collector),
            access_log=None,
            keepalive_timeout=IDLE_SECONDS,
            shutdown_timeout=STOP_SECONDS,
        )
        await runner.setup()
        heartbeat.tick()
        workers = await _start_tap(collector, tap_socket)
        await web.SockSite(runner, api_socket).start()
        _start_chores(collector, heartbeat)
        draining = asyncio.create_task(collector.store.drain_forever())
        collector.ready = True
        logger.info(
            "Tap on http://%s, console on http://%s, ledger %s", *addresses, collector.ledger.name
        )
        on_ready(*addresses)

        tasks = [draining, *(worker.task for worker in workers)]
        # These never end by themselves. If one does, stopping lets a supervisor start afresh.
        while not stop.is_set() and not any(task.done() for task in tasks):
            heartbeat.tick(now() - max(worker.heard_at for worker in workers) < FROZEN)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), POLL_SECONDS / 2)

        collector.ready = False
        heartbeat.tick(listening=False)
        collector.stop_repeating()
        await asyncio.gather(*(worker.stop() for worker in workers), runner.cleanup())
        await collector.queue.flush()
        draining.cancel()
        await collector.store.close()
        with Lane("stop") as lane, suppress(MeterError, TimeoutError):
            await asyncio.wait_for(lane.run(heartbeat.save), STOP_SECONDS)
            collector.ledger.close()
        logger.info("Stopped")


async def _start_tap(collector: Collector, listener: socket.socket) -> list[Worker]:
    settings, count = collector.settings, collector.metrics.count_tap
    workers = [
        Worker(settings, listener, collector.queue, collector.current, count)
        for _ in range(settings.workers)
    ]
    await asyncio.gather(*(worker.started() for worker in workers))
    return workers


def _start_chores(collector: Collector, heartbeat: Heartbeat) -> None:
    ledger, settings, stopping = collector.ledger, collector.settings, collector.stopping

    def keep_books_current() -> None:
        if collector.watcher is not None:
            collector.watcher.poll()
        collector.refresh()

    def rejected(message: str) -> None:
        collector.metrics.rejected_records.inc()
        logger.warning("%s", message)

    def follow_logs() -> None:
        importer = Importer(ledger, collector.current, rejected, collector.metrics.count_calls)
        follow([Path(name) for name in settings.follow], importer, stopping)

    collector.every(POLL_SECONDS, keep_books_current, "Loading price books")
    collector.every(POLL_SECONDS, lambda: catch_up(ledger, stopping=stopping.is_set), "Settling")
    collector.every(HEARTBEAT_SECONDS, heartbeat.save, "Recording coverage")
    if settings.follow:
        collector.every(HEARTBEAT_SECONDS, follow_logs, "Following logs")
    if settings.jwt is not None:
        collector.every(REFRESH_SECONDS, collector.refresh_jwt_keys, "Refreshing JWT keys")
