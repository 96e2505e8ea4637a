"""The MCP request headers, and whether they agree with the body."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, Literal

from meter.protocol.envelope import VERSION_KEY, header_form
from meter.protocol.errors import BadSentinel
from meter.protocol.sentinel import PREFIX, decode_sentinel

FIRST_MODERN_VERSION = "2026-07-28"
# Only a handful of revisions exist, but clients choose the value, so the cache has a bound.
_CACHED_VERSIONS = 64

# The one member of params that names each method's target. Any other is a decoy.
_NAME_KEYS = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?", re.ASCII)
_NO_PARAMS: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class HeaderCheck:
    """`detail` names the header at fault, never a value. `param_mismatch` is not a fault."""

    fault: Literal["bad_sentinel", "header_mismatch"] | None = None
    detail: str = ""
    param_mismatch: bool = False


_AGREED = HeaderCheck()


@lru_cache(maxsize=_CACHED_VERSIONS)
def is_modern(version: str | None) -> bool:
    """Whether an `MCP-Protocol-Version` value is a real date, 2026-07-28 or later."""
    if version is None or not _DATE.fullmatch(version):
        return False
    try:
        date.fromisoformat(version)
    except ValueError:
        return False
    return version >= FIRST_MODERN_VERSION


def check_headers(headers: Mapping[str, str], message: dict[str, Any]) -> HeaderCheck:
    """Compare a request's headers with its parsed body. A legacy request never has a fault.

    `headers` is a dict with lower-case keys, or a case-insensitive multidict with `getall`.
    """
    values = _values_of(headers)
    params = message.get("params")
    if not isinstance(params, dict):
        params = _NO_PARAMS
    check = _AGREED
    versions = values("mcp-protocol-version", ())
    for version in versions:
        if is_modern(version):
            method = message.get("method")
            if isinstance(method, str):
                check = _check_modern(values, versions, method, params)
            break
    arguments = params.get("arguments")
    if isinstance(arguments, dict):
        # Only headers named after an argument can be checked, so the rest need no scan.
        for name in arguments:
            if f"mcp-param-{name.lower()}" in headers:
                agree = _params_agree(values, arguments)
                return check if agree else replace(check, param_mismatch=True)
    return check


_Values = Callable[[str, tuple[()]], Sequence[str]]


def _values_of(headers: Mapping[str, str]) -> _Values:
    """A look-up of every value of a header, in the shape of a multidict's `getall`."""
    getall: _Values | None = getattr(headers, "getall", None)
    return getall or (lambda name, absent: (headers[name],) if name in headers else absent)


def _check_modern(
    values: _Values, versions: Sequence[str], method: str, params: dict[str, Any]
) -> HeaderCheck:
    names = values("mcp-name", ())
    for name in names:
        if PREFIX in name:
            try:
                names = [decode_sentinel(each) for each in names]
            except BadSentinel as error:
                return HeaderCheck("bad_sentinel", f"Mcp-Name: {error}")
            break

    methods = values("mcp-method", ())
    if not methods or methods.count(method) != len(methods):
        return _mismatch("Mcp-Method", methods)

    key = _NAME_KEYS.get(method)
    if key is None and names and method.startswith("tasks/"):
        key = "taskId"
    if key is not None and (not names or names.count(params.get(key)) != len(names)):
        return _mismatch("Mcp-Name", names)

    meta = params.get("_meta")
    version = meta.get(VERSION_KEY) if isinstance(meta, dict) else None
    # A body that states no version does not disagree with the header.
    if versions.count(versions[0] if version is None else version) != len(versions):
        return _mismatch("MCP-Protocol-Version", versions)
    return _AGREED


def _mismatch(header: str, sent: Sequence[str]) -> HeaderCheck:
    if not sent:
        cause = "is missing"
    elif len(set(sent)) > 1:
        cause = "is repeated with different values"
    else:
        cause = "disagrees with the body"
    return HeaderCheck("header_mismatch", f"{header} {cause}")


def _params_agree(values: _Values, arguments: dict[str, Any]) -> bool:
    # Arguments whose names differ only in case share a header, which may copy any of them.
    by_header: dict[str, list[object]] = {}
    for name, argument in arguments.items():
        by_header.setdefault(f"mcp-param-{name.lower()}", []).append(argument)
    for header, candidates in by_header.items():
        try:
            texts = {decode_sentinel(value) for value in values(header, ())}
        except BadSentinel:
            return False
        if len(texts) > 1 or (texts and not _copies_any(texts.pop(), candidates)):
            return False
    return True


def _copies_any(text: str, arguments: list[object]) -> bool:
    if any(isinstance(each, str | bool) and header_form(each) == text for each in arguments):
        return True
    if not _NUMBER.fullmatch(text):
        return False
    try:
        exact, rounded = Decimal(text), float(text)
    except InvalidOperation:
        return False
    return any(
        each == (rounded if isinstance(each, float) else exact)
        for each in arguments
        if type(each) in (int, float, Decimal)
    )
