"""Typed keys for what handlers share."""

from aiohttp import web

from meter.collector.collector import Collector

COLLECTOR = web.AppKey("collector", Collector)
