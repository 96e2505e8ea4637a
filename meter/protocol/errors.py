"""What can be wrong with traffic. No message quotes a body, since messages get logged."""


class ProtocolError(ValueError):
    """Traffic that cannot be read. The caller decides what that means for the call."""


class TooLarge(ProtocolError):
    """A body over the limit. Inflating stops early, so there `size` is a lower bound."""

    def __init__(self, size: int, limit: int) -> None:
        super().__init__(size, limit)
        self.size = size
        self.limit = limit

    def __str__(self) -> str:
        return f"the body is too large: {self.size} bytes, and the limit is {self.limit}"


class NotJson(ProtocolError):
    """A body that is not JSON. An empty one counts."""


class NotAnObject(ProtocolError):
    """JSON that is not one object, such as a batch or a bare string."""


class BadSentinel(ProtocolError):
    """A header value with both sentinel markers, but no base64 of UTF-8 between them."""
