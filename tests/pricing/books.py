"""Short ways to write a book in a test."""

from pathlib import Path

import pytest

from meter.pricing.reader import BookError, parse_book

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "pricebooks").glob("*.toml"))
USD = 'currency = "USD"\n'


def book(body):
    return parse_book(USD + body, "p.toml")


def rate(written):
    return book(f"default = {written}").default


def rule(prices, name, server="main", plan=None):
    return prices.rule_for("tools/call", name, server, plan)


def refusals(text):
    with pytest.raises(BookError) as caught:
        parse_book(text, "p.toml")
    return caught.value.problems
