"""Previewing a month's invoices, adjusting them, and closing the month."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from meter.billing.instants import format_instant, now
from meter.billing.invoices import Invoice, Line, Party, minor, month_lines, total_of
from meter.billing.periods import format_period, month_of, next_month
from meter.billing.rating import Usage
from meter.billing.reasons import BILLED, HELD, remedy
from meter.errors import MeterError, NotFound, Refused
from meter.ledger import invoices as stored
from meter.ledger.customers import Customer, registered_customers
from meter.ledger.database import Ledger, Transaction
from meter.ledger.invoices import Adjustment, Closing, Draft
from meter.ledger.jobs import next_job
from meter.ledger.totals import Scope, calls_by_reason, months_with_calls, period_usage
from meter.operations.coverage import caveats
from meter.operations.customers import require_customer
from meter.operations.resettling import catch_up
from meter.operations.text import note_text
from meter.pricing.money import EXACT, ZERO, minor_digits, round_minor


@dataclass(frozen=True)
class Obstacle:
    """`code` is no_book, not_ended, earlier_open or held. Only the last can be overridden."""

    code: str
    message: str


@dataclass(frozen=True)
class Closed:
    invoices: list[Invoice]
    already: bool
    caveats: list[str]


def own_lines(
    transaction: Transaction, month: int, customer: str | None = None
) -> dict[str, tuple[list[Line], list[Usage]]]:
    """Each customer's lines for the month as the ledger stands, and the usage behind them."""
    usage_of: dict[str, list[Usage]] = {
        name: [] for name in transaction.terms.plans if customer in (None, name)
    }
    for usage in period_usage(transaction, month, Scope(customer), BILLED):
        usage_of.setdefault(usage.customer, []).append(usage)
    return {
        name: (lines, usages)
        for name, usages in usage_of.items()
        if (lines := month_lines(name, month, usages, transaction.terms))
    }


def months_with_charges(transaction: Transaction, first: int, last: int) -> list[int]:
    """Those from `first` to `last` with calls, or in which someone may owe a fee."""
    months = set(months_with_calls(transaction, first, last + 99))
    if starts := [month_of(changes[0].day) for changes in transaction.terms.plans.values()]:
        month = max(first, min(starts))
        while month <= last:
            months.add(month)
            month = next_month(month)
    return sorted(months)


def uninvoiced(
    transaction: Transaction, month: int, customer: str | None = None
) -> dict[str, Decimal]:
    """A closed month worked out again, minus what has been invoiced for it, where not zero."""
    owed = {
        name: total_of(lines)
        for name, (lines, _) in own_lines(transaction, month, customer).items()
    }
    for name, amount in stored.invoiced_for(transaction, month).items():
        if customer in (None, name):
            owed[name] = EXACT.subtract(owed.get(name, ZERO), amount)
    return {name: amount for name, amount in owed.items() if amount}


def _first_open(transaction: Transaction) -> int:
    return next_month(closed) if (closed := transaction.state.closed_through) else 0


def _earlier_month_owing(transaction: Transaction, month: int) -> int | None:
    for earlier in months_with_charges(transaction, _first_open(transaction), month):
        if earlier < month and any(
            total_of(lines) for lines, _ in own_lines(transaction, earlier).values()
        ):
            return earlier
    return None


def _drafts(transaction: Transaction, month: int, customer: str | None) -> list[Draft]:
    timeline = transaction.terms.timeline
    version = timeline.in_force(now())
    if version is None:
        return []
    currency, own = version.book.currency, own_lines(transaction, month, customer)
    extra: dict[str, list[Line]] = {}
    waiting: list[Adjustment] = []
    # Adjustments go on the first invoice that will be closed.
    if _earlier_month_owing(transaction, month) is None:
        for closed in months_with_charges(transaction, 0, transaction.state.closed_through):
            period = format_period(closed)
            for name, amount in uninvoiced(transaction, closed, customer).items():
                description = f"Changes to {period} since it was invoiced"
                line = Line(
                    "adjustment", description, None, minor(amount, currency), for_period=period
                )
                extra.setdefault(name, []).append(line)
        waiting = [
            a for a in stored.adjustments_on(transaction, None) if customer in (None, a.customer)
        ]
        for adjustment in waiting:
            line = Line(
                "adjustment", adjustment.note, None, minor(Decimal(adjustment.amount), currency)
            )
            extra.setdefault(adjustment.customer, []).append(line)

    seller = version.book.seller
    registered, drafts = registered_customers(transaction), []
    for name in sorted(own.keys() | extra.keys()):
        lines, inputs = own.get(name, ([], []))
        lines = lines + extra.get(name, [])
        details = registered.get(name) or Customer(name)
        invoice = Invoice(
            number=None,
            customer=name,
            period=format_period(month),
            currency=currency,
            total=minor(total_of(lines), currency),
            lines=lines,
            timezone=transaction.terms.calendar.timezone,
            seller=Party(seller.name, seller.address or None, seller.tax_id or None),
            note=seller.note or None,
            buyer=Party(name, details.address, details.tax_id),
        )
        drafts.append(Draft(invoice, inputs, [a.seq for a in waiting if a.customer == name]))
    return drafts


def is_closed(transaction: Transaction, month: int) -> bool:
    return month <= transaction.state.closed_through


def preview(transaction: Transaction, month: int, customer: str | None = None) -> list[Invoice]:
    """What closing would issue now. For a closed month, what it did issue."""
    if is_closed(transaction, month):
        return stored.closed_invoices(transaction, month, customer)
    return [draft.invoice for draft in _drafts(transaction, month, customer)]


def show(transaction: Transaction, month: int, customer: str | None = None) -> list[Invoice]:
    if not is_closed(transaction, month):
        raise NotFound(
            f"{format_period(month)} is not closed. meter invoice preview shows it so far"
        )
    return stored.closed_invoices(transaction, month, customer)


def held_calls(transaction: Transaction, month: int) -> Counter[str]:
    """By reason, in the months that closing this one would freeze."""
    held: Counter[str] = Counter()
    for open_month in months_with_calls(transaction, _first_open(transaction), month + 99):
        held.update(calls_by_reason(transaction, open_month, HELD))
    return held


def obstacles(transaction: Transaction, month: int) -> list[Obstacle]:
    """What stands in the way of closing an open month."""
    period, found = format_period(month), []
    if transaction.terms.timeline.latest is None:
        found.append(Obstacle("no_book", "no price book is published yet"))
    if now() < (end := transaction.terms.calendar.span_of(month).end):
        found.append(
            Obstacle("not_ended", f"{period} has not ended: it runs until {format_instant(end)}")
        )
    if (earlier := _earlier_month_owing(transaction, month)) is not None:
        message = f"{format_period(earlier)} owes money and is still open. Close it before {period}"
        found.append(Obstacle("earlier_open", message))
    if held := held_calls(transaction, month):
        only_here = held.total() == sum(calls_by_reason(transaction, month, HELD).values())
        where = period if only_here else f"open months up to {period}"
        causes = "".join(
            f"\n  {count} {reason}: {remedy(reason)}" for reason, count in held.most_common()
        )
        message = (
            f"calls in {where} are held, and no invoice would include them. Release them, or close "
            f"with --allow-held to have them adjusted on a later invoice:{causes}"
        )
        found.append(Obstacle("held", message))
    return found


def close_month(ledger: Ledger, month: int, *, allow_held: bool = False) -> Closed:
    """The invoices are worked out on a snapshot, so the tap waits only while they are saved.

    A call that arrives in between is late like any other, and becomes an adjustment.
    """
    while True:
        catch_up(ledger)
        with ledger.read() as snapshot:
            if is_closed(snapshot, month):
                return Closed(stored.closed_invoices(snapshot, month), True, [])
            if next_job(snapshot) is not None:
                continue
            blocking = [
                o for o in obstacles(snapshot, month) if not (allow_held and o.code == "held")
            ]
            if blocking:
                raise Refused("\n".join(obstacle.message for obstacle in blocking))
            drafts, seen = _drafts(snapshot, month, None), snapshot.state
            notes = caveats(snapshot, snapshot.terms.calendar.span_of(month))
        with ledger.write() as transaction:
            if transaction.state.revision != seen.revision:
                continue
            closing = Closing(
                month, now(), len(transaction.terms.timeline.published), seen.last_seq
            )
            for draft in drafts:
                draft.invoice.issued_at = format_instant(
                    closing.closed_at - closing.closed_at % 10**6
                )
            stored.save_closing(transaction, closing, drafts)
        return Closed([draft.invoice for draft in drafts], False, notes)


def adjust(ledger: Ledger, customer: str, amount: Decimal, note: str) -> Adjustment:
    """A one-off charge, or a credit when negative, on the next invoice that is closed."""
    with ledger.write() as transaction:
        if (currency := transaction.terms.timeline.currency) is None:
            raise Refused("publish a price book first: it sets the currency")
        require_customer(transaction, customer)
        if not amount:
            raise MeterError("amount: is zero, which adjusts nothing")
        if round_minor(amount, currency) != amount:
            raise MeterError(
                f"amount: {currency} has {minor_digits(currency)} decimals, and {amount:f} has more"
            )
        return stored.add_adjustment(
            transaction, customer, minor(amount, currency), note_text(note)
        )
