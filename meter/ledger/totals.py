"""Units per day and per month, so that a report never has to scan calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Table, func, select

from meter.billing.names import MAX_TARGET_BYTES, storable
from meter.billing.periods import month_of, next_month
from meter.billing.rating import Usage
from meter.billing.verdict import CALL_UNIT
from meter.ledger.bulk import insert_rows
from meter.ledger.database import Transaction
from meter.ledger.rows import CallRow
from meter.ledger.tables import totals
from meter.pricing.money import EXACT, plain

KEY_LENGTH = len(totals.primary_key.columns)
_ADD = (
    f"ON CONFLICT ({', '.join(totals.primary_key.columns.keys())}) DO UPDATE SET "
    "calls = totals.calls + excluded.calls, quantity = "
)
_ADD_ON_POSTGRES = _ADD + "totals.quantity + excluded.quantity"
_ADD_ON_SQLITE = _ADD + (
    "CASE excluded.quantity WHEN '0' THEN totals.quantity "
    "ELSE add_exactly(totals.quantity, excluded.quantity) END"
)


@dataclass(frozen=True)
class Scope:
    """Narrows a query to whole counters, so that tiers come out the same."""

    customer: str | None = None
    server: str | None = None
    tool: str | None = None

    @classmethod
    def of(cls, customer: str | None, server: str | None, tool: str | None) -> "Scope":
        """From names as a person gives them, in the form in which they are stored."""
        return cls(
            customer and storable(customer),
            server and storable(server),
            tool and storable(tool, MAX_TARGET_BYTES),
        )

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        named = {"customer": self.customer, "server": self.server, "tool": self.tool}
        # An empty name asks for the unknown one, which is NULL in calls and empty in totals.
        return [
            table.c[name] == value if value else func.coalesce(table.c[name], "") == ""
            for name, value in named.items()
            if value is not None
        ]


EVERYTHING = Scope()


class TotalsChange:
    """The sum of what some rows add to the totals, or take away."""

    def __init__(self) -> None:
        self._days: dict[tuple[Any, ...], Usage] = {}

    def add(self, row: CallRow) -> None:
        for usage in row.usages():
            self.add_usage(usage)

    def remove(self, row: CallRow) -> None:
        for usage in row.usages():
            usage.calls, usage.quantity = -1, plain(Decimal(usage.quantity).copy_negate())
            self.add_usage(usage)

    def add_usage(self, usage: Usage) -> None:
        total = self._days.setdefault(astuple(usage)[:KEY_LENGTH], usage)
        if total is not usage:
            total.calls += usage.calls
            if usage.quantity != "0":
                total.quantity = plain(EXACT.add(Decimal(total.quantity), Decimal(usage.quantity)))

    def usages(self) -> list[Usage]:
        return [usage for usage in self._days.values() if usage.calls or usage.quantity != "0"]

    def by_month(self) -> "TotalsChange":
        months = TotalsChange()
        for usage in self._days.values():
            months.add_usage(msgspec.structs.replace(usage, period=month_of(usage.period)))
        return months

    def save(self, transaction: Transaction) -> None:
        rows = self.usages() + self.by_month().usages()
        adding = _ADD_ON_POSTGRES if transaction.postgres else _ADD_ON_SQLITE
        insert_rows(transaction.connection, totals, rows, adding)


def period_usage(
    transaction: Transaction, period: int, scope: Scope = EVERYTHING, status: str | None = None
) -> Iterator[Usage]:
    """The totals of one day or month, in time order within each counter."""
    query = select(totals).where(totals.c.period == period, *scope.conditions(totals))
    query = query.where((totals.c.calls != 0) | (totals.c.quantity != "0"))
    if status is not None:
        query = query.where(totals.c.status == status)
    terms = transaction.terms
    if not terms.timeline.linear:
        query = query.order_by(totals.c.since)
    with transaction.connection.execute(query.execution_options(yield_per=5000)) as result:
        for rows in result.partitions():
            yield from [Usage(*row) for row in rows]


def months_with_calls(transaction: Transaction, first: int = 0, last: int = 99999999) -> list[int]:
    """One index look-up for each month, however many rows it has."""
    months: list[int] = []
    while True:
        query = select(func.min(totals.c.period)).where(totals.c.period.between(first, last))
        if (period := transaction.connection.scalar(query)) is None:
            return months
        months.append(month_of(period))
        first = next_month(month_of(period))


def calls_by_reason(transaction: Transaction, month: int, status: str) -> dict[str, int]:
    query = (
        select(totals.c.reason, func.sum(totals.c.calls))
        .where(totals.c.period == month, totals.c.status == status, totals.c.unit == CALL_UNIT)
        .group_by(totals.c.reason)
    )
    return {reason: int(count) for reason, count in transaction.connection.execute(query) if count}
