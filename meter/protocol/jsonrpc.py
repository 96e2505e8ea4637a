"""JSON-RPC 2.0 as MCP uses it: the four kinds of message, and building and reading them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any

from meter.protocol.errors import ProtocolError

RequestId = str | int


class Kind(StrEnum):
    REQUEST = "request"
    NOTIFICATION = "notification"
    RESPONSE = "response"
    INVALID = "invalid"


class ErrorCode(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    HEADER_MISMATCH = -32020
    REQUEST_CANCELLED = -32800


@dataclass(frozen=True, slots=True)
class Message:
    """A message of any kind. An invalid one has a `reason`, and keeps its id if that is valid."""

    kind: Kind
    id: RequestId | None = None
    method: str | None = None
    params: Any = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class ResultReply:
    id: RequestId | None
    result: Any


@dataclass(frozen=True, slots=True)
class ErrorReply:
    id: RequestId | None
    code: int
    message: str
    data: Any = None


@dataclass(frozen=True, slots=True)
class UnreadableReply:
    reason: str


_REQUEST = Kind.REQUEST  # looking up an enum member is a large part of the hot path
_ID_TYPES = (int, str)  # matched by exact type, so that a boolean is not an id
_BAD_ID = "id must be a string or an integer"
_BAD_VERSION = 'jsonrpc must be "2.0"'


def kind_of(value: object) -> Kind:
    """The kind of a parsed message. `read_message` also says why one is invalid."""
    if not isinstance(value, dict) or _message_fault(value):
        return Kind.INVALID
    if "method" not in value:
        return Kind.RESPONSE
    return _REQUEST if "id" in value else Kind.NOTIFICATION


def read_message(value: object) -> Message:
    """Read one parsed message. Never raises. Split a batch first."""
    if not isinstance(value, dict):
        return Message(Kind.INVALID, reason="a message must be an object")
    method = value.get("method")
    return Message(
        kind=kind_of(value),
        id=_valid_id(value),
        method=method if isinstance(method, str) else None,
        params=value.get("params"),
        reason=_message_fault(value),
    )


def read_reply(value: object) -> ResultReply | ErrorReply | UnreadableReply:
    """Read one parsed reply. An odd id reads as None: servers round large ids to floats."""
    if not isinstance(value, dict):
        return UnreadableReply("a reply must be an object")
    if fault := reply_fault(value):
        return UnreadableReply(fault)
    if "result" in value:
        return ResultReply(_valid_id(value), value["result"])
    error = value["error"]
    return ErrorReply(_valid_id(value), error["code"], error["message"], error.get("data"))


def reply_to(replies: Iterable[dict[str, Any]], id: object) -> dict[str, Any] | None:
    """The first reply whose id has the same type and value. A null id matches nothing."""
    if id is not None:
        for reply in replies:
            candidate = reply.get("id")
            if type(candidate) is type(id) and candidate == id:
                return reply
    return None


def reply_fault(value: dict[str, Any]) -> str | None:
    """Why an object is not a reply, leaving its id aside."""
    if value.get("jsonrpc") != "2.0":
        return _BAD_VERSION
    if "method" in value:
        return "a reply has no method"
    if "error" not in value:
        return None if "result" in value else "there is no method, result or error"
    if "result" in value:
        return "there is both a result and an error"
    error = value["error"]
    if not isinstance(error, dict):
        return "error must be an object"
    if type(error.get("code")) is not int:
        return "error.code must be an integer"
    if not isinstance(error.get("message"), str):
        return "error.message must be a string"
    return None


def _message_fault(value: dict[str, Any]) -> str | None:
    if "method" in value:
        if value.get("jsonrpc") != "2.0":
            return _BAD_VERSION
        if type(value["method"]) is not str:
            return "method must be a string"
        return None if type(value.get("id", 0)) in _ID_TYPES else _BAD_ID
    if fault := reply_fault(value):
        return fault
    if "error" in value and value.get("id") is None:
        return None
    return None if type(value.get("id")) in _ID_TYPES else _BAD_ID


def _valid_id(value: dict[str, Any]) -> RequestId | None:
    id = value.get("id")
    return id if type(id) in _ID_TYPES else None


def build_request(
    id: RequestId, method: str, params: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    return _checked({"jsonrpc": "2.0", "id": id} | build_notification(method, params))


def build_notification(method: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
    message: dict[str, Any] = {"jsonrpc": "2.0", "method": method}
    if params is not None:
        message["params"] = dict(params)
    return _checked(message)


def build_result(id: RequestId, result: object) -> dict[str, Any]:
    return _checked({"jsonrpc": "2.0", "id": id, "result": result})


def build_error(
    id: RequestId | None, code: int, message: str, data: object = None
) -> dict[str, Any]:
    """An error reply. The id is None when the request's could not be read."""
    number = code.value if isinstance(code, ErrorCode) else code
    error: dict[str, Any] = {"code": number, "message": message}
    if data is not None:
        error["data"] = data
    return _checked({"jsonrpc": "2.0", "id": id, "error": error})


def _checked(message: dict[str, Any]) -> dict[str, Any]:
    if fault := _message_fault(message):
        raise ProtocolError(fault)
    return message
