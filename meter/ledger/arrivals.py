"""The calls that reached the ledger last, whenever they were made."""

from sqlalchemy import select

from meter.ledger.database import Transaction
from meter.ledger.rows import CallRow
from meter.ledger.tables import calls


def latest_arrivals(transaction: Transaction, limit: int) -> list[CallRow]:
    query = select(calls).where(calls.c.status.is_not(None)).order_by(calls.c.seq.desc())
    return [CallRow(*row) for row in transaction.connection.execute(query.limit(limit)).all()]
