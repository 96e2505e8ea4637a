"""Customers' monthly budgets, and the usage that counts against them."""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal

from sqlalchemy import Table, Text, delete, select

from meter.billing.rating import Usage
from meter.billing.reasons import BILLED
from meter.ledger.bulk import among, listed
from meter.ledger.database import Transaction
from meter.ledger.tables import DecimalText, Name, key, metadata, required, totals
from meter.ledger.upsert import upsert
from meter.pricing.money import plain

budgets = Table(
    "budgets",
    metadata,
    key("customer", Name),
    required("amount", DecimalText),
    required("thresholds", Text),
)


@dataclass(frozen=True)
class Budget:
    amount: Decimal
    # Percentages of the amount, in rising order.
    thresholds: tuple[int, ...]


def stored_budgets(transaction: Transaction, customer: str | None = None) -> dict[str, Budget]:
    query = select(budgets).order_by(budgets.c.customer)
    if customer is not None:
        query = query.where(budgets.c.customer == customer)
    return {
        name: Budget(Decimal(amount), tuple(int(each) for each in thresholds.split(",") if each))
        for name, amount, thresholds in transaction.connection.execute(query)
    }


def save_budget(transaction: Transaction, customer: str, budget: Budget | None) -> None:
    """Call `revise` afterwards, which is how collectors hear of it."""
    if budget is None:
        transaction.connection.execute(delete(budgets).where(budgets.c.customer == customer))
        return
    row = {"amount": plain(budget.amount), "thresholds": ",".join(map(str, budget.thresholds))}
    upsert(transaction, budgets, {"customer": customer, **row})


def billed_usage(transaction: Transaction, month: int, customers: Collection[str]) -> list[Usage]:
    """In time order within each counter."""
    query = select(totals).where(
        totals.c.period == month,
        among(totals.c.customer, "customers"),
        totals.c.status == BILLED,
        (totals.c.calls != 0) | (totals.c.quantity != "0"),
    )
    rows = transaction.connection.execute(query, {"customers": listed(customers)}).all()
    return sorted((Usage(*row) for row in rows), key=lambda usage: usage.since)
