"""Starting servers, loading them with wrk, and reading what they used."""

import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import traffic

CONNECTIONS = 128
METER = [sys.executable, "-m", "meter"]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    api_port: int = 0

    def peak_megabytes(self) -> float:
        """Of the process and its workers together."""
        folder = Path(f"/proc/{self.process.pid}")
        children = [
            pid for task in folder.glob("task/*/children") for pid in task.read_text().split()
        ]
        return sum(_peak_megabytes(pid) for pid in [str(self.process.pid), *children])


@dataclass(frozen=True)
class Load:
    answered: int
    rate: float
    p99_ms: float


def _peak_megabytes(pid: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _running(command: Sequence[str], port: int, api_port: int = 0) -> Iterator[Server]:
    env = {**os.environ, "METER_TAP_TOKEN": "benchmark"}
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, env=env, stderr=log) as process:
        try:
            time.sleep(3)
            if process.poll() is not None:
                log.seek(0)
                raise SystemExit(log.read().decode())
            yield Server(process, port, api_port)
        finally:
            process.terminate()


@contextmanager
def bare() -> Iterator[Server]:
    port = _free_port()
    with _running([sys.executable, "-m", "benchmarks.bare", str(port)], port) as server:
        yield server


@contextmanager
def daemon(db: str | Path, *flags: str) -> Iterator[Server]:
    tap, api = _free_port(), _free_port()
    with tempfile.TemporaryDirectory() as spool:
        listeners = ["--tap", f"127.0.0.1:{tap}", "--api", f"127.0.0.1:{api}"]
        command = [*METER, "serve", "--db", str(db), "--spool", spool, *listeners, *flags]
        with _running(command, tap, api) as server:
            yield server


def load(server: Server, seconds: int, customers: int = traffic.CUSTOMERS) -> Load:
    script = Path(__file__).with_name("mirror.lua")
    command = [
        "wrk",
        "-t1",
        f"-c{CONNECTIONS}",
        f"-d{seconds}s",
        "--timeout",
        "30s",
        "-s",
        str(script),
    ]
    arguments = [traffic.BODY, customers, traffic.TOOLS, random.getrandbits(48)]
    command += [f"http://127.0.0.1:{server.port}", "--", *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    answered, microseconds, p99, failed = map(int, output.partition("RESULT")[2].split())
    if failed:
        raise SystemExit(f"{failed} requests failed")
    return Load(answered, answered * 1e6 / microseconds, p99 / 1000)


def timed(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak megabytes of one meter command, start-up included."""
    with tempfile.NamedTemporaryFile("r") as figures:
        command = ["/usr/bin/time", "-o", figures.name, "-f", "%e %M", *METER, *map(str, arguments)]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        seconds, kilobytes = map(float, figures.read().split())
    return seconds, kilobytes * 1024 / 1e6
