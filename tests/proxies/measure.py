"""The figures in docs/proxies.md. On Linux, run: python -m tests.proxies.measure"""

import http.client
import io
import json
import socket
import statistics
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.programs import free_port
from tests.proxies.responses import JSON, PROGRESS, STREAM, reply
from tests.proxies.rig import call_body, post, proxy, stand_in_server, stand_in_tap

CALLS = 2000
RECIPES = [["nginx"], ["nginx", "--responses"], ["traefik"], ["haproxy"]]


def show(*columns):
    print(*columns, sep="\t", file=sys.__stdout__, flush=True)


def latency(port):
    connection, times = http.client.HTTPConnection("127.0.0.1", port), []
    for _ in range(CALLS):
        started = time.perf_counter()
        connection.request("POST", "/mcp", call_body(arguments={"q": "tea"}))
        response = connection.getresponse()
        response.read()
        assert response.status == 200
        times.append((time.perf_counter() - started) * 1000)
    return f"{statistics.median(times):.1f} / {statistics.quantiles(times, n=100)[-1]:.1f} ms"


def largest_worker_mib(nginx):
    workers = Path(f"/proc/{nginx.pid}/task/{nginx.pid}/children").read_text().split()
    statuses = [Path(f"/proc/{worker}/status").read_text() for worker in workers]
    return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) // 1024


def measure_latency(server, tap):
    show("no proxy", latency(server.port))
    for name, *flags in RECIPES:
        with socket.create_server(("127.0.0.1", 0)) as never_accepts:
            taps = {"up": tap.port, "down": free_port(), "frozen": never_accepts.getsockname()[1]}
            for state, port in taps.items():
                with proxy(name, server.port, port, *flags, log=bool(flags)) as front:
                    show(name, *flags, f"tap {state}", latency(front.port))


def measure_responses(server, tap):
    def result(content):
        return JSON, [reply(json.dumps({"content": content})).encode()]

    responses = {
        "one 20 MB string": result(["A" * 20_000_000]),
        "10 MB of small objects": result([{"a": 1, "b": 'xy"z'}] * 420_000),
        "20,000 progress events": (STREAM, [f"data: {PROGRESS}\n\n".encode()] * 20_000),
        "200 MB": result(["A" * 200_000_000]),
    }
    for label, (content_type, chunks) in responses.items():
        server.answer = lambda handler, c=chunks, t=content_type: handler.stream(c, t)
        with proxy("nginx", server.port, tap.port, "--responses", log=True) as front:
            started = time.perf_counter()
            post(front.port, call_body())
            seconds = time.perf_counter() - started
            truncated = front.records()[0]["response"].get("truncated", False)
            memory = f"{largest_worker_mib(front.process)} MiB"
            show(label, f"{seconds:.1f} s", memory, f"{truncated=}")


if __name__ == "__main__":
    # The rig prints each proxy's error log, which here is full of the dead tap.
    with redirect_stdout(io.StringIO()), stand_in_server() as server, stand_in_tap() as tap:
        measure_latency(server, tap)
        measure_responses(server, tap)
