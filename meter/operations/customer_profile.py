"""One customer, as the list of customers shows it."""

from typing import Any

from meter.errors import NotFound
from meter.ledger.database import Transaction
from meter.operations.customers import list_customers


def customer_profile(transaction: Transaction, name: str) -> dict[str, Any]:
    for customer in list_customers(transaction):
        if customer["name"] == name:
            return customer
    raise NotFound(f"there is no customer {name!r}")
