"""`meter demo`: a sample shop called through a mirror, and a sample history for the console.

Only `shop` needs the MCP SDK. May import `web` and below.
"""
