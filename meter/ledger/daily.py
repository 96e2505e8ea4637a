"""A month's billed usage by day, added up across customers wherever that keeps its price."""

from collections.abc import Collection, Iterator
from decimal import Decimal

from sqlalchemy import case, func, select

from meter.billing.rating import Usage
from meter.billing.reasons import BILLED
from meter.ledger.bulk import among, listed
from meter.ledger.database import Transaction
from meter.ledger.tables import totals
from meter.ledger.totals import Scope
from meter.pricing.money import EXACT, plain


def billed_by_day(
    transaction: Transaction, month: int, scope: Scope, tiered_tools: Collection[str]
) -> Iterator[Usage]:
    """In time order. Only the usage of `tiered_tools` keeps its customer."""
    total, tiered = totals.c, among(totals.c.tool, "tiered")
    rows = (
        select(
            total.period,
            case((tiered, total.since), else_=0).label("since"),
            case((tiered, total.customer), else_="").label("customer"),
            *(total.tool, total.server, total.method, total.version, total.plan),
            *(total.variant, total.unit, total.quantity, total.calls),
        )
        .where(total.period.between(month + 1, month + 31), total.status == BILLED)
        .where((total.calls != 0) | (total.quantity != "0"), *scope.conditions(totals))
        .subquery()
    )
    # SQLite cannot add decimals exactly, so equal quantities are counted instead.
    *keys, calls = rows.c
    query = select(*keys, func.sum(calls), func.count()).group_by(*keys).order_by(*keys)
    with transaction.connection.execute(
        query.execution_options(yield_per=5000), {"tiered": listed(list(tiered_tools))}
    ) as result:
        for day, since, customer, tool, server, method, *terms, quantity, count, times in result:
            version, plan, variant, unit = terms
            if times > 1 and quantity != "0":
                quantity = plain(EXACT.multiply(Decimal(quantity), times))
            names = (day, customer, server, method, tool, BILLED, "")
            yield Usage(*names, since, version, plan, variant, unit, int(count), quantity)
