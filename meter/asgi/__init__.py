"""`MeterMiddleware`, for ASGI MCP servers with no proxy in front: see docs/proxies.md.
It records each exchange and ships it to meter from a background thread.
May import only `meter.protocol`, `meter.environment` and `meter.errors`.
"""

from meter.asgi.middleware import MeterMiddleware

__all__ = ["MeterMiddleware"]
