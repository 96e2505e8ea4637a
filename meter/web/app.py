"""The API listener's routes."""

from aiohttp import web
from aiohttp.typedefs import Handler

from meter.billing.hashing import bare_credential
from meter.collector.collector import Collector
from meter.collector.tap import same_token
from meter.web import health
from meter.web.exchanges import post_exchanges
from meter.web.keys import COLLECTOR


@web.middleware
async def _require_token(request: web.Request, handler: Handler) -> web.StreamResponse:
    settings = request.app[COLLECTOR].settings
    tokens = [settings.admin_token, settings.tap_token if request.path == "/v1/exchanges" else None]
    given = bare_credential(request.headers.get("Authorization", ""))
    needed = [token for token in tokens if token and request.path not in ("/healthz", "/readyz")]
    if needed and not any(same_token(given, token.encode()) for token in needed):
        raise web.HTTPUnauthorized
    return await handler(request)


def make_app(collector: Collector) -> web.Application:
    app = web.Application(middlewares=[_require_token])
    app[COLLECTOR] = collector
    app.router.add_get("/healthz", health.healthz)
    app.router.add_get("/readyz", health.readyz)
    app.router.add_get("/metrics", health.metrics)
    app.router.add_post("/v1/exchanges", post_exchanges)
    return app
