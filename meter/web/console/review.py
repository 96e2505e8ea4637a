"""Held calls by cause, and the forms that release them."""

from collections import Counter
from typing import Any, Final

import msgspec

from meter.billing.instants import format_instant, now
from meter.billing.periods import Span
from meter.errors import MeterError
from meter.operations.customers import add_key
from meter.operations.review import held_groups
from meter.operations.text import note_text
from meter.terminal import counted
from meter.web.asking import Answer, Ask
from meter.web.console.pages import Pages, redirect, render
from meter.web.console.prices import price_field
from meter.web.console.wording import link
from meter.web.deciding import Decide, decide
from meter.web.selection import CallFilters

# The largest groups of each cause. Its list of calls has the rest.
GROUP_ROWS: Final = 10

pages = Pages()


@pages.get("/review")
def review_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        by_reason: dict[str, list[dict[str, Any]]] = {}
        for group in held_groups(snapshot, Span()):
            by_reason.setdefault(group["reason"], []).append(group)
        causes = sorted(map(_cause, by_reason.values()), key=lambda cause: -cause["calls"])
        return render(
            ask,
            snapshot,
            "review.html",
            causes=causes,
            until=format_instant(now()),
            based_on=len(snapshot.terms.timeline.published),
        )


def _cause(groups: list[dict[str, Any]]) -> dict[str, Any]:
    """A missing price belongs to a tool, whoever called it."""
    reason, parts = groups[0]["reason"], Counter[tuple[str | None, str]]()
    for group in groups:
        customer = None if reason == "unpriced" else group["customer"] or ""
        parts[customer, group["tool"] or ""] += group["calls"]
    return {
        **{name: groups[0][name] for name in ("reason", "why", "remedy")},
        "calls": parts.total(),
        "lacks_customer": any(group["customer"] is None for group in groups),
        "more": max(len(parts) - GROUP_ROWS, 0),
        "groups": [
            {"customer": name, "tool": tool, "calls": calls, "field": price_field(("tools",), tool)}
            for (name, tool), calls in parts.most_common(GROUP_ROWS)
        ],
    }


def _decision_again(ask: Ask) -> Answer:
    filters = msgspec.to_builtins(ask.read(CallFilters))
    return render(ask, None, "decision.html", filters=filters, call_id=ask.fields.get("call"))


@pages.post("/review/decide", _decision_again)
def decide_calls(ask: Ask) -> Answer:
    action, call_id = ask.fields.get("action"), ask.fields.get("call")
    note_text(ask.fields.get("note", ""))
    asked = msgspec.structs.replace(ask.read(Decide), call_ids=[call_id] if call_id else [])
    if action == "bill":
        said = f"Billed {counted(decide(ask, 'bill', asked), 'call')}."
    elif action == "waive":
        asked = msgspec.structs.replace(asked, bill_to=None, amount=None)
        said = f"Waived {counted(decide(ask, 'waive', asked), 'call')}."
    else:
        raise MeterError("action: is either bill or waive")
    return redirect(link("/call", id=call_id) if call_id else "/review", said)


@pages.post("/review/key", review_page)
def register_key(ask: Ask) -> Answer:
    name = ask.fields.get("name", "")
    changed = add_key(ask.ledger, name, ask.fields.get("key", ""))
    return redirect(
        "/review", f"The key belongs to {name}. That settled {counted(changed, 'call')}."
    )
