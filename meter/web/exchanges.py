"""`POST /v1/exchanges`: exchange records, one per line. 200 means that they are on disk."""

import asyncio
import io
from typing import Any, Final

from aiohttp import web

from meter.billing.observation import Observed
from meter.collector.chunks import Chunk
from meter.collector.collector import Collector
from meter.collector.records import MAX_RECORD_BYTES
from meter.web.keys import COLLECTOR

# Bound the observations held for one request, and the length of its answer.
MAX_LINES: Final = 50_000
BODY_SECONDS: Final = 60
# Small groups let mirrored calls share each commit.
_GROUP: Final = 200


async def post_exchanges(request: web.Request) -> web.Response:
    collector = request.app[COLLECTOR]
    if (request.content_length or 0) > MAX_RECORD_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_RECORD_BYTES, request.content_length or 0)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body = await request.clone(client_max_size=MAX_RECORD_BYTES).read()
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    if (lines := body.count(b"\n")) > MAX_LINES:
        raise web.HTTPRequestEntityTooLarge(MAX_LINES, lines, text=f"more than {MAX_LINES} lines")
    accepted, rejected = await asyncio.to_thread(_observe, collector, body)
    for start in range(0, len(accepted), _GROUP):
        if not await asyncio.shield(collector.queue.submit(accepted[start : start + _GROUP])):
            raise web.HTTPServiceUnavailable(headers={"Retry-After": "1"})
    collector.metrics.rejected_records.inc(len(rejected))
    return web.json_response({"accepted": len(accepted), "rejected": rejected})


def _observe(collector: Collector, body: bytes) -> tuple[list[Observed], list[dict[str, Any]]]:
    chunk, observer = Chunk(""), collector.observer
    for number, line in enumerate(io.BytesIO(body), 1):
        chunk.take(line, number, observer)
    return chunk.observations, [{"line": line, "cause": cause} for line, cause in chunk.rejections]
