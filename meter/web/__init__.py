"""The API listener: health, metrics, the JSON API and the console.

Handlers parse, call `operations` and render. May import `collector` and below.
"""
