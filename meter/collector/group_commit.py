"""One queue for all handlers. The next group gathers while this one is being written."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Final

from meter.billing.observation import Observed

# A few megabytes, and about a second of work. Past this, callers are told to come back.
MAX_QUEUE: Final = 20_000

logger = logging.getLogger(__name__)


class GroupCommit:
    def __init__(self, store: Callable[[list[Observed]], Awaitable[bool]]) -> None:
        """`store` says whether the group is on disk."""
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._group: list[Observed] = []
        self._done: asyncio.Future[bool] = self._loop.create_future()
        self._writing: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._group)

    def submit(self, observations: Sequence[Observed]) -> "asyncio.Future[bool]":
        """The future is shared by the whole group: await it, but never cancel it."""
        if len(self._group) >= MAX_QUEUE:
            refused: asyncio.Future[bool] = self._loop.create_future()
            refused.set_result(False)
            return refused
        self._group += observations
        if self._writing is None:
            self._writing = self._loop.create_task(self._write())
        return self._done

    async def flush(self) -> None:
        if self._writing is not None:
            await self._writing

    async def _write(self) -> None:
        while True:
            group, done = self._group, self._done
            self._group, self._done = [], self._loop.create_future()
            try:
                stored = await self._store(group)
            except Exception:
                logger.exception("A group of %d could not be stored", len(group))
                stored = False
            if not done.done():
                done.set_result(stored)
            if not self._group:
                self._writing = None
                return
