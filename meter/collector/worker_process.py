"""A tap in a process of its own. It observes, and leaves all writing to its daemon.

It sends one group at a time, and hears back whether that is on disk.
"""

import asyncio
import signal
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Final, TypeVar

import msgspec

from meter.billing.observation import Observed
from meter.collector.context import Context
from meter.collector.group_commit import GroupCommit
from meter.collector.logs import set_up_logging
from meter.collector.loop import run_loop
from meter.collector.settings import Settings
from meter.collector.tap import Tap

# An idle worker still asks this often, to hear of new books and to report its counts.
_IDLE_SECONDS: Final = 0.25

T = TypeVar("T")


class Group(msgspec.Struct, array_like=True):
    observations: list[Observed]
    outcomes: Mapping[str, int]


class Answer(msgspec.Struct, array_like=True):
    stored: bool
    # Only when it has changed.
    context: Context | None = None


def send(writer: asyncio.StreamWriter, message: object) -> None:
    data = msgspec.msgpack.encode(message)
    writer.write(len(data).to_bytes(4) + data)


async def receive(reader: asyncio.StreamReader, kind: type[T]) -> T:
    size = int.from_bytes(await reader.readexactly(4))
    return msgspec.msgpack.decode(await reader.readexactly(size), type=kind)


async def _work(channel: socket.socket, listener: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=channel)
    settings, context = await receive(reader, tuple[Settings, Context])
    set_up_logging(settings.log_format)
    stop = asyncio.Event()

    async def store(group: list[Observed]) -> bool:
        try:
            send(writer, Group(group, tap.take_outcomes()))
            answer = await receive(reader, Answer)
        except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
            stop.set()  # the daemon is gone
            return False
        if answer.context is not None:
            tap.observer = answer.context.observer(settings.observer, settings.jwt)
        return answer.stored

    queue = GroupCommit(store)
    observer = context.observer(settings.observer, settings.jwt)
    tap = Tap(observer, queue, settings.tap_token, settings.observer.max_body)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await tap.listener.start(listener)
    while not stop.is_set():
        if queue.idle:
            await queue.submit(())
        await asyncio.sleep(_IDLE_SECONDS)
    await tap.listener.stop()
    await queue.flush()


if __name__ == "__main__":
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        run_loop(_work(*(socket.socket(fileno=int(argument)) for argument in sys.argv[1:])))
