"""Usage, the calls behind each figure, one call's explanation, and the live view."""

from dataclasses import replace
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta

from meter.billing.instants import format_instant, now
from meter.billing.periods import Calendar, Span, format_period
from meter.billing.reasons import MEANINGS
from meter.errors import MeterError, Unavailable
from meter.ledger.arrivals import latest_arrivals
from meter.ledger.database import Transaction
from meter.operations.calls import call_json, explain
from meter.operations.overview import doubts
from meter.operations.report import (
    DEFAULT_GROUPING,
    GROUPINGS,
    Report,
    make_report,
    read_grouping,
)
from meter.web.asking import Answer, Ask
from meter.web.console.months import periods_with_calls
from meter.web.console.pages import Pages, render
from meter.web.selection import CallFilters, UsageFilters, call_page, wanted_calls

ROWS: Final = 100
LIVE_ROWS: Final = 50
_DATED: Final = ("day", "month")

pages = Pages()


class UsageQuery(UsageFilters, kw_only=True):
    by: str = DEFAULT_GROUPING
    page: Annotated[int, Meta(ge=1, le=10**6)] = 1


def _filters(ask: Ask, kind: type[UsageFilters]) -> dict[str, Any]:
    """As they go in a link. The form always sends a period, so its dates come first."""
    filters: dict[str, Any] = msgspec.to_builtins(ask.read(kind))
    return filters | {"period": None} if filters["from"] or filters["to"] else filters


def _form(snapshot: Transaction, filters: dict[str, Any]) -> dict[str, Any]:
    return {"filters": filters, "periods": periods_with_calls(snapshot)}


@pages.get("/usage")
def usage_page(ask: Ask) -> Answer:
    query, filters = ask.read(UsageQuery), _filters(ask, UsageFilters)
    with ask.ledger.read() as snapshot:
        by, values = read_grouping(query.by), _form(snapshot, filters)
        values |= {"by": by, "groupings": GROUPINGS, "page": query.page, "report": None}
        try:
            wanted = wanted_calls(snapshot, ask.viewer, msgspec.convert(filters, UsageFilters))
            report = make_report(snapshot, wanted.span, by, wanted.scope)
        except Unavailable:
            raise
        except MeterError as error:
            return render(replace(ask, error=error), snapshot, "usage.html", **values)
        values |= {
            "report": report,
            "rows": _rows(report, query.page, filters, wanted.span, snapshot.terms.calendar),
            "last_page": -(-len(report.groups) // ROWS),
            "caveats": doubts(snapshot, wanted.span),
        }
        return render(ask, snapshot, "usage.html", **values)


def _rows(
    report: Report, page: int, filters: dict[str, Any], span: Span, calendar: Calendar
) -> list[dict[str, Any]]:
    """By date where the grouping starts with one, and otherwise the largest amount first."""
    keys = sorted(report.groups)
    if report.by and report.by[0] not in _DATED:
        keys.sort(key=lambda key: report.groups[key].amount, reverse=True)
    rows = []
    for key in keys[(page - 1) * ROWS : page * ROWS]:
        names = dict(zip(report.by, key, strict=True))
        calls = filters | {name: value for name, value in names.items() if name not in _DATED}
        if period := names.get("day") or names.get("month"):
            calls |= _within(period, span, calendar)
        names |= {name: format_period(names[name]) for name in _DATED if name in names}
        rows.append({"names": names, "calls": calls, **report.groups[key].as_json()})
    return rows


def _within(period: int, span: Span, calendar: Calendar) -> dict[str, str | None]:
    """The filters for as much of a day or month as the span holds."""
    whole, name = calendar.span_of(period), format_period(period)
    return {
        "period": None,
        "from": name if span.start <= whole.start else format_instant(span.start),
        "to": name if whole.end <= span.end else format_instant(span.end),
    }


@pages.get("/calls")
def calls_page(ask: Ask) -> Answer:
    filters = _filters(ask, CallFilters)
    with ask.ledger.read() as snapshot:
        values = _form(snapshot, filters) | {"reasons": sorted(MEANINGS), "calls": None}
        try:
            wanted = wanted_calls(snapshot, ask.viewer, msgspec.convert(filters, CallFilters))
            calls, cursor = call_page(snapshot, wanted, ask.fields.get("cursor"), ROWS, True)
        except Unavailable:
            raise
        except MeterError as error:
            return render(replace(ask, error=error), snapshot, "calls.html", **values)
        # A decision covers what this page could show, and no call that is made later.
        until = format_instant(min(wanted.span.end, now()))
        shown = filters | {"period": None, "from": format_instant(wanted.span.start), "to": until}
        values |= {"calls": calls, "cursor": cursor, "shown": shown}
        return render(ask, snapshot, "calls.html", first_page="cursor" not in ask.fields, **values)


@pages.get("/call")
def explanation_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        return render(ask, snapshot, "call.html", call=explain(snapshot, ask.fields.get("id", "")))


@pages.get("/live")
def live_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        calls = [call_json(row) for row in latest_arrivals(snapshot, LIVE_ROWS)]
        # The page fetches itself again and again, and must not use up another tab's notice.
        return render(replace(ask, notice=None), snapshot, "live.html", calls=calls)
