"""The console: one module for each part of its navigation, rendering `../templates`.

May import `meter.web`'s shared modules, `collector` and below, but not the API.
"""
