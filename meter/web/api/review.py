"""Held calls, and decisions about them."""

from typing import Any

from meter.billing.periods import Span
from meter.operations.review import held_groups
from meter.web.access import Access
from meter.web.api import shapes
from meter.web.api.routing import Endpoints, Paging, paged
from meter.web.asking import Ask
from meter.web.deciding import Decide, decide
from meter.web.selection import page_of

endpoints = Endpoints()


@endpoints.add("GET", "/v1/review", Access.READ, shapes.Page[shapes.HeldGroup])
def list_held(ask: Ask, query: Paging) -> Any:
    """Held calls by reason, customer, server and tool, each group with its remedy."""

    def key(group: dict[str, Any]) -> list[str]:
        return [group[name] or "" for name in ("reason", "customer", "server", "tool")]

    with ask.ledger.read() as snapshot:
        return paged(page_of(held_groups(snapshot, Span()), key, query.cursor, query.limit))


@endpoints.add("POST", "/v1/review/bill", Access.ADMIN, shapes.Changed)
def bill_calls(ask: Ask, asked: Decide) -> Any:
    """Bill held calls."""
    return {"changed_calls": decide(ask, "bill", asked)}


@endpoints.add("POST", "/v1/review/waive", Access.ADMIN, shapes.Changed)
def waive_calls(ask: Ask, asked: Decide) -> Any:
    """Make held or billed calls free."""
    return {"changed_calls": decide(ask, "waive", asked)}
