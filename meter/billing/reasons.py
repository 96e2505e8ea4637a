"""Every reason that a verdict can have, in words, and what releases a held call."""

from typing import Final

BILLED: Final = "billed"
FREE: Final = "free"
HELD: Final = "held"
STATUSES: Final = (BILLED, FREE, HELD)

MEANINGS: Final = {
    "requested": "The request was seen, and no response says that it failed.",
    "delivered": "The server delivered a complete result.",
    "parked": "The server answered by asking the calling agent to pause.",
    "tool_error": "The tool ran and reported an error.",
    "reviewed": "A person decided to bill it.",
    "waived": "A person decided not to bill it.",
    "not_a_request": "It is a notification, or the client's answer to the server.",
    "invalid_request": "It is not a valid request.",
    "task_poll": "It only asks about a task.",
    "not_metered": "The price book does not meter this method, resource or prompt.",
    "continuation": "It is one round of a call that is settled on another round.",
    "input_required": "The server asked a question instead of delivering.",
    "error": "The server or the proxy answered with an error.",
    "cancelled": "It was cancelled before it was delivered.",
    "unreadable": "The request could not be read.",
    "bad_sentinel": "Mcp-Name is a broken base64 sentinel.",
    "header_mismatch": "The MCP headers are missing or disagree with the body.",
    "unverified_round": "It may be one round of a longer call, and nothing proves that.",
    "awaiting_response": "The book bills on delivery, and no response has arrived.",
    "interrupted": "The response broke off, and the client may have received it later.",
    "task_running": "It started a task whose result has not been seen.",
    "unknown_result": "The response does not show whether it was delivered.",
    "malformed_meta": "The result's _meta.salvor or _meta.meter is malformed.",
    "conflict": "Copies under one exchange id disagree.",
    "unattributed": "It has no known customer.",
    "unpriced": "No version of the price book has a price for it.",
    "missing_quantity": "It lacks a quantity or an argument that its price needs.",
    "pruned": "It arrived after its month was pruned, so it may have been billed already.",
}

_RESPONSES: Final = "meter import LOG, with its responses"
_RELEASES: Final = {
    "unpriced": "meter prices set FILE TOOL PRICE, then meter prices publish FILE",
    "unattributed": "meter customers add-key NAME, "
    "or meter review bill --reason unattributed --to NAME --note TEXT",
    "missing_quantity": "meter review bill --reason missing_quantity --amount A --note TEXT. "
    "If nginx's log left out the argument, see proxy-config --keep-argument",
    "unreadable": "meter review waive --reason unreadable --note TEXT, or bill with --amount",
    "unverified_round": f"{_RESPONSES}, or publish the tool as interactive with --effective",
    "awaiting_response": _RESPONSES,
    "task_running": _RESPONSES,
}


def remedy(reason: str) -> str:
    """The command that would release calls held for this reason."""
    return _RELEASES.get(reason) or f"meter review bill|waive --reason {reason} --note TEXT"
