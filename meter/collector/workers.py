"""More cores for the tap. Workers parse and observe; their daemon alone writes and spools.

A worker sends one group at a time, and hears back whether it is on disk.
"""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Final, TypeVar

import msgspec

from meter.billing.observation import Observed
from meter.collector.context import Context, CurrentObserver
from meter.collector.group_commit import GroupCommit
from meter.collector.logs import set_up_logging
from meter.collector.loop import run_loop
from meter.collector.settings import Settings
from meter.collector.tap import Tap

# An idle worker still asks this often, to hear of new books and to report its counts.
_IDLE_SECONDS: Final = 0.25
_RESTART_SECONDS: Final = 1

logger = logging.getLogger(__name__)

T = TypeVar("T")


class _Group(msgspec.Struct, array_like=True):
    observations: list[Observed]
    outcomes: Mapping[str, int]


class _Answer(msgspec.Struct, array_like=True):
    stored: bool
    # Only when it has changed.
    context: Context | None = None


def _send(writer: asyncio.StreamWriter, message: object) -> None:
    data = msgspec.msgpack.encode(message)
    writer.write(len(data).to_bytes(4) + data)


async def _receive(reader: asyncio.StreamReader, kind: type[T]) -> T:
    size = int.from_bytes(await reader.readexactly(4))
    return msgspec.msgpack.decode(await reader.readexactly(size), type=kind)


class Worker:
    """The daemon's end. It starts the process again if that dies."""

    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        queue: GroupCommit,
        current: CurrentObserver,
        count: Callable[[Mapping[str, int]], None],
    ) -> None:
        self._settings = settings
        self._listener = listener
        self._queue = queue
        self._current = current
        self._count = count
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = False
        self.ready = asyncio.Event()
        self.task = asyncio.create_task(self._keep_running())

    async def stop(self) -> None:
        self._stopping = True
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.terminate()
        await self.task

    async def _keep_running(self) -> None:
        while not self._stopping:
            ours, theirs = socket.socketpair()
            with theirs:
                descriptors = (theirs.fileno(), self._listener.fileno())
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", __name__, *map(str, descriptors)),
                    pass_fds=descriptors,
                )
            reader, writer = await asyncio.open_connection(sock=ours)
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                await self._serve(reader, writer)
            writer.close()
            status = await self._process.wait()
            if not self._stopping:
                logger.error("A tap worker ended with status %d, and is started again", status)
                await asyncio.sleep(_RESTART_SECONDS)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sent = self._current.context
        _send(writer, (self._settings, sent))
        while not (self._stopping and not self.ready.is_set()):
            group = await _receive(reader, _Group)
            self.ready.set()
            self._count(group.outcomes)
            stored = not group.observations or await self._queue.submit(group.observations)
            context = self._current.context
            _send(writer, _Answer(stored, None if context is sent else context))
            sent = context


async def _work(channel: socket.socket, listener: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=channel)
    settings, context = await _receive(reader, tuple[Settings, Context])
    set_up_logging(settings.log_format)
    current, stop = CurrentObserver(settings.observer, settings.jwt), asyncio.Event()

    async def store(group: list[Observed]) -> bool:
        try:
            _send(writer, _Group(group, tap.take_outcomes()))
            answer = await _receive(reader, _Answer)
        except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
            stop.set()  # the daemon is gone
            return False
        if answer.context is not None:
            tap.observer = current.adopt(answer.context)
        return answer.stored

    queue = GroupCommit(store)
    tap = Tap(current.adopt(context), queue, settings.tap_token, settings.observer.max_body)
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
