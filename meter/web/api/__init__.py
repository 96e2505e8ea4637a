"""The JSON API under /v1, and its OpenAPI document, which is made from the routes.

May import `meter.web`'s shared modules, `collector` and below, but not the console.
"""
