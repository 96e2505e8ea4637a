"""Invoices as an HTML page that prints one to a sheet."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from meter.billing.instants import read_instant
from meter.billing.invoices import Invoice, minor, total_of
from meter.billing.periods import Calendar, add_days, next_month, to_date
from meter.terminal import printable

# Control characters, and those that reorder text. Odd spaces and joiners belong in addresses.
_MISLEADING: Final = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def invoice_page(invoices: Sequence[Invoice], stylesheet_url: str | None = None) -> str:
    """Self-contained, or with a URL that serves `stylesheet()`, free of anything inline."""
    return _template().render(
        invoices=invoices, stylesheet_url=stylesheet_url, stylesheet=stylesheet()
    )


@cache
def stylesheet() -> str:
    return files("meter.operations").joinpath("templates/invoice.css").read_text("utf-8")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("meter.operations"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=_figure,
        price=_price,
        shown=_shown,
        month=_month,
        days=_days,
        issued=_issued,
        subtotal=lambda lines, currency: minor(total_of(lines), currency),
    )
    return environment.get_template("invoice.html")


def _shown(text: str) -> str:
    return _MISLEADING.sub(lambda match: printable(match[0]), text)


def _figure(number: str) -> str:
    """Grouped as text, so that no digit is lost to a float or a decimal context."""
    whole, point, fraction = number.removeprefix("-").partition(".")
    return f"{'−' if number.startswith('-') else ''}{int(whole):,}{point}{fraction}"


def _price(number: str, like: str) -> str:
    """With at least the decimals of the amount `like`: 0.9 is 0.90, and 0.025 stays."""
    whole, _, fraction = number.partition(".")
    fraction = fraction.ljust(len(like.partition(".")[2]), "0")
    return _figure(f"{whole}.{fraction}" if fraction else whole)


def _long_date(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _month(period: str) -> str:
    return f"{to_date(Calendar().read_month(period)):%B %Y}"


def _days(period: str) -> str:
    last = add_days(next_month(Calendar().read_month(period)), -1)
    return f"1 to {_long_date(to_date(last))}"


def _issued(instant: str, timezone: str) -> str:
    return _long_date(to_date(Calendar(timezone).day_of(read_instant(instant))))
