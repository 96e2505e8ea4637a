"""Months of calls and their invoices, written briefly."""

from tests.exchanges import call

PRO = """
[tools]
search = "0.002"
[plans.pro]
fee = "49.00"
discount = "10%"
credit = "20.00"
cap = "500.00"
minimum = "0"
[plans.pro.tools]
search = "0.001"
"""
TEN_CENTS = '[tools]\nsearch = "0.10"'


def calls(count, tool="search", **options):
    return [call(tool, **options) for _ in range(count)]


def lines(invoice):
    return [(line.kind, line.amount) for line in invoice.lines]


def totals(invoices):
    return [(invoice.number, invoice.customer, invoice.total) for invoice in invoices]
