"""Long work in short transactions, so that it never starves the tap."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from meter.ledger.database import Ledger, Transaction

# Told how many more calls are done.
Progress = Callable[[int], None]

FULL_CHUNK: Final = 1000
# About as long a transaction as the tap's own.
POLITE_CHUNK: Final = 50
# Above this many commits a second by others, the ledger counts as busy.
BUSY_COMMITS: Final = 10
_WINDOW_SECONDS: Final = 0.25


def no_progress(_: int) -> None:
    pass


class Pacer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._busy = True
        self._writes: int | None = None
        self._others = 0
        self._window_start = time.monotonic()

    @property
    def chunk(self) -> int:
        """How many exchanges the next transaction should take."""
        return POLITE_CHUNK if self._busy else FULL_CHUNK

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._ledger.write() as transaction:
            started = time.monotonic()
            if self._writes is not None:
                self._others += transaction.state.writes - self._writes
            yield transaction
            self._writes = transaction.state.writes
        finished = time.monotonic()
        if (elapsed := finished - self._window_start) >= _WINDOW_SECONDS:
            self._busy = self._others > BUSY_COMMITS * elapsed
            self._others, self._window_start = 0, finished
        # Waiters on SQLite poll, so even an idle ledger gets a gap for them to find.
        time.sleep(min(finished - started, 0.05) if self._busy else 0.001)
