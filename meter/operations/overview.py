"""A month at a glance, and what needs a person's attention. It reads totals, never calls."""

from collections import Counter, defaultdict
from decimal import Decimal
from functools import cache, partial
from typing import Any, Final

from meter.billing.instants import now
from meter.billing.periods import Span, format_period, next_month, previous_month
from meter.billing.rating import MonthRater, Usage
from meter.billing.reasons import BILLED, FREE
from meter.billing.verdict import CALL_UNIT
from meter.billing.versions import Timeline
from meter.ledger.database import Transaction
from meter.ledger.totals import EVERYTHING, Scope, months_with_calls, period_usage
from meter.operations.coverage import find_gaps, unfinished
from meter.operations.day_amounts import DayAmounts
from meter.operations.report import Tally, make_report
from meter.operations.review import held_groups
from meter.pricing.money import ZERO, exact, plain

# As many names as a glance takes in. Reports have them all.
TOP: Final = 6


def overview(
    transaction: Transaction, month: int, day_amounts: DayAmounts, scope: Scope = EVERYTHING
) -> dict[str, Any]:
    terms, before = transaction.terms, previous_month(month)
    total, rate = Tally(), MonthRater(terms.timeline, ()).rate
    customers: defaultdict[str, Tally] = defaultdict(Tally)
    tools: defaultdict[str, Tally] = defaultdict(Tally)
    may_be_tiered = cache(partial(_may_be_tiered, terms.timeline))

    def add(usage: Usage, amount: Decimal) -> None:
        for tally in (total, customers[usage.customer], tools[usage.tool]):
            _add(tally, usage, amount)

    # Only usage whose price can depend on the month's count has to be kept in memory.
    tiered = []
    with exact():
        for usage in period_usage(transaction, month, scope):
            if usage.status != BILLED:
                add(usage, ZERO)
            elif may_be_tiered(usage.tool):
                tiered.append(usage)
            else:
                add(usage, rate(usage).charge(ZERO, usage.units, usage.units))
        rater = MonthRater(terms.timeline, tiered)
        for usage in tiered:
            add(usage, rater.charge(usage))
    days = day_amounts.of(transaction, month, scope, tiered, total.amount)
    previous = make_report(transaction, terms.calendar.span_of(before), (), scope).total
    return {
        "currency": terms.timeline.currency,
        "period": format_period(month),
        "total": total.as_json(),
        "previous_period": format_period(before),
        "previous_total": previous.as_json(),
        "days": [{"day": format_period(day), "amount": plain(days[day])} for day in days],
        "top_customers": _top(customers),
        "top_tools": _top(tools),
    }


def _may_be_tiered(timeline: Timeline, name: str) -> bool:
    """Whether any version, for any server or plan, has a rate for it that is not flat."""
    for book in (version.book for version in timeline.published if not version.book.linear):
        entries = (entry for prices in book.sections.values() for _, entry in prices.matching(name))
        rates = [book.default, *(rate for entry in entries for rate in entry.rates)]
        if any(rate is not None and not rate.linear for rate in rates):
            return True
    return False


def _add(tally: Tally, usage: Usage, amount: Decimal) -> None:
    if usage.status == BILLED:
        tally.amount += amount
        tally.billed += usage.calls if usage.unit == CALL_UNIT else 0
    elif usage.status == FREE:
        tally.free += usage.calls
    else:
        tally.held += usage.calls


def _top(tallies: dict[str, Tally]) -> list[dict[str, Any]]:
    billed = sorted(name for name, tally in tallies.items() if tally.billed)
    billed.sort(key=lambda name: tallies[name].amount, reverse=True)
    return [{"name": name or None, **tallies[name].as_json()} for name in billed[:TOP]]


def doubts(transaction: Transaction, span: Span) -> list[str]:
    """Why a span's figures may be short or about to change. A gap that a log covers is none."""
    gaps = [gap for gap in find_gaps(transaction, span) if not gap.covered]
    notes = [str(max(gaps, key=lambda gap: gap.end - gap.start))] if gaps else []
    if len(gaps) > 1:
        notes[0] += f" That is the longest of {len(gaps)} gaps. meter audit lists them."
    return notes + unfinished(transaction, span)


def attention(transaction: Transaction) -> dict[str, Any]:
    """Held calls of any month, and gaps of this month and the last unless it is closed."""
    calendar, closed = transaction.terms.calendar, transaction.state.closed_through
    month = calendar.month_of(now())
    held, unpriced = Counter[str](), Counter[str]()
    for group in held_groups(transaction, Span()):
        held[group["reason"]] += group["calls"]
        if group["reason"] == "unpriced":
            unpriced[group["tool"] or ""] += group["calls"]
    recent = Span(max(calendar.start_of(previous_month(month)), transaction.open_from))
    ended = months_with_calls(transaction, next_month(closed) if closed else 0, month - 1)
    return {
        "held": [{"reason": reason, "calls": calls} for reason, calls in held.most_common()],
        "unpriced": [{"tool": tool, "calls": calls} for tool, calls in unpriced.most_common()],
        "gaps": [gap.as_json() for gap in find_gaps(transaction, recent) if not gap.covered],
        "months_to_close": [format_period(each) for each in ended],
        "notes": unfinished(transaction, recent),
    }
