"""Taking exchange records from files into the ledger."""

import io
import os
import select
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Final

from meter.billing.instants import now
from meter.billing.names import storable
from meter.billing.observation import Observed
from meter.billing.observer import Observer
from meter.collector.lines import read_lines, uncompressed
from meter.collector.records import read_record
from meter.errors import MeterError
from meter.ledger.coverage import LogProgress, find_log, save_log
from meter.ledger.database import Ledger
from meter.ledger.writer import Written, record
from meter.operations.pacing import Pacer

# A copy-and-truncate rotation can leave NULs where the old lines were.
_PADDING: Final = b" \t\r\n\0\xef\xbb\xbf\x1a"
# A pipe that is silent for this long gets its lines committed.
_PAUSE_SECONDS: Final = 0.1


@dataclass
class ImportCounts:
    records: int = 0
    new_calls: int = 0
    changed_calls: int = 0
    repeats: int = 0
    rejected: int = 0


def fingerprint(line: bytes) -> str:
    return blake2b(line, digest_size=16).hexdigest()


def observe_line(line: bytes, observer: Observer, pruned_before: int) -> Observed | None:
    """None for a blank line."""
    if line[:1] != b"{" and not (line := line.lstrip(_PADDING)):
        return None
    observed = read_record(line, observer)
    if observed[1].time < pruned_before:
        raise MeterError(
            "time: is in a pruned month, where meter cannot tell a repeat from a new call"
        )
    return observed


class Importer:
    def __init__(
        self,
        ledger: Ledger,
        observer: Callable[[], Observer],
        on_rejected: Callable[[str], None],
        on_written: Callable[[Written], None] = lambda _: None,
    ) -> None:
        self.ledger = ledger
        self.counts = ImportCounts()
        self._make_observer = observer
        self._on_rejected = on_rejected
        self._on_written = on_written
        self._pacer = Pacer(ledger)
        self._waiting: list[Observed] = []
        self.reset()

    def reset(self) -> None:
        """Forget uncommitted lines, and pick up the latest books."""
        self._waiting = []
        self._observer = self._make_observer()
        with self.ledger.read() as snapshot:
            self._pruned_before = snapshot.pruned_before

    @property
    def full(self) -> bool:
        return len(self._waiting) >= self._pacer.chunk

    def take(self, line: bytes, name: str, number: int) -> None:
        try:
            if (observed := observe_line(line, self._observer, self._pruned_before)) is not None:
                self._waiting.append(observed)
        except MeterError as error:
            self.reject(f"{name}:{number}: {error}")

    def reject(self, message: str) -> None:
        self.counts.rejected += 1
        self._on_rejected(message)

    def commit(self, log: LogProgress | None) -> None:
        """Write the lines taken so far, and with them how far the log has been read."""
        batch, self._waiting = self._waiting, []
        times = [observation.time for _, observation in batch if observation.requests]
        with self._pacer.write() as transaction:
            written = record(transaction, batch)
            if log is not None:
                for known in (log, find_log(transaction, log.fingerprint)):
                    if known and known.first_time is not None and known.last_time is not None:
                        times += [known.first_time, known.last_time]
                log.first_time, log.last_time = min(times, default=None), max(times, default=None)
                save_log(transaction, log)
        self.counts.records += len(batch)
        self.counts.new_calls += len(written.new_calls)
        self.counts.changed_calls += written.changed_calls
        self.counts.repeats += written.repeats
        self._on_written(written)

    def import_stream(self, stream: io.BufferedReader, name: str, *, live: bool = False) -> None:
        """`live` is for a pipe, whose lines are committed as soon as it has no more ready."""
        log: LogProgress | None = None
        try:
            for number, line in enumerate(read_lines(uncompressed(stream)), 1):
                if log is None:
                    # Kept apart from a followed log, whose position this must not disturb.
                    log = LogProgress(f"import {fingerprint(line)}", storable(name, 1024), now())
                self.take(line, name, number)
                if self.full or (live and self._waiting and not _has_more(stream)):
                    self.commit(log)
                    self.reset()
        except (EOFError, zlib.error, OSError) as error:
            self.reject(
                f"{name}: the rest cannot be read: {getattr(error, 'strerror', None) or error}"
            )
        if self._waiting:
            self.commit(log)


def _has_more(pipe: io.BufferedReader) -> bool:
    os.set_blocking(pipe.fileno(), False)
    try:
        return bool(pipe.peek(1) or select.select([pipe], [], [], _PAUSE_SECONDS)[0])
    finally:
        os.set_blocking(pipe.fileno(), True)
