"""What has happened in the ledger since some point, for alerts."""

from sqlalchemy import func, select

from meter.billing.reasons import HELD
from meter.ledger.database import Transaction
from meter.ledger.packed import read_packed
from meter.ledger.tables import calls, closings, invoices


def unpriced_tools(
    transaction: Transaction, after: int, through: int, limit: int
) -> list[tuple[int, str, str]]:
    """Calls, server and tool for a range of `seq`, the most called first.

    A call that waits for its response counts already, since its row will keep its `seq`.
    """
    query = (
        select(func.count(), calls.c.server, calls.c.tool)
        .where(calls.c.seq.between(after + 1, through), calls.c.status == HELD)
        .where(calls.c.provisional, calls.c.version == 0)
        .where(calls.c.tool.is_not(None), calls.c.customer.is_not(None))
        .group_by(calls.c.server, calls.c.tool)
        .order_by(func.count().desc())
        .limit(limit)
    )
    return sorted(read_packed(transaction, query, list[tuple[int, str, str]]), reverse=True)


def invoices_after(transaction: Transaction, number: int, limit: int) -> list[tuple[int, int, str]]:
    """The number, closing time and document of each, in order."""
    query = (
        select(invoices.c.number, closings.c.closed_at, invoices.c.document)
        .join(closings, closings.c.period == invoices.c.period)
        .where(invoices.c.number > number)
        .order_by(invoices.c.number)
        .limit(limit)
    )
    return sorted(read_packed(transaction, query, list[tuple[int, int, str]]))
