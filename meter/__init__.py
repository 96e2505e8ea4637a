"""meter turns mirrored MCP traffic into exact bills."""

__version__ = "0.1.0"
