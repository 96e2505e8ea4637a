"""Prices: the table, the TOML editor, the look before publishing, and the history."""

import json
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any, Final

import msgspec

from meter.billing.instants import now
from meter.billing.versions import Timeline
from meter.errors import Conflict, MeterError
from meter.ledger.database import Transaction
from meter.operations import book_drafts
from meter.operations.book_drafts import PriceEdit, changes_between
from meter.operations.book_files import unpriced_tools
from meter.operations.publishing import find_version, history
from meter.pricing.book import Book, Section
from meter.pricing.editing import flat_prices, new_book
from meter.pricing.money import exact, plain
from meter.pricing.problems import BookError
from meter.pricing.quoting import dotted
from meter.web.asking import Answer, Ask
from meter.web.console.pages import Pages, redirect, render
from meter.web.selection import Input

# Clients choose tool names, so only the most called of the unpriced ones get a field.
UNPRICED_ROWS: Final = 50
HISTORY_ROWS: Final = 25
_PRICE_FIELD: Final = "price:"

pages = Pages()


class DraftForm(Input):
    based_on: int
    effective: str | None = None


class VersionQuery(Input):
    version: int | None = None


def price_field(section: Section, name: str) -> str:
    """JSON, because a browser would change a line break in a field's name."""
    return _PRICE_FIELD + json.dumps([*section, name])


def _edits(ask: Ask, book: Book | None) -> Iterator[PriceEdit]:
    before = {(r.section, r.name): r.price for r in flat_prices(book)} if book else {}
    for field, typed in ask.fields.items():
        if field.startswith(_PRICE_FIELD):
            try:
                *section, name = msgspec.json.decode(
                    field.removeprefix(_PRICE_FIELD), type=list[str]
                )
            except (msgspec.DecodeError, ValueError):
                raise MeterError("the form names a price that cannot be read") from None
            old, price = before.get((tuple(section), name)), typed.strip()
            # A blank removes an entry only where the form showed its price.
            if (price or "table" in ask.fields) and price != (
                "" if old is None else _as_typed(old)
            ):
                yield PriceEdit(tuple(section), name, price or None)
    tool, price = ask.fields.get("new_tool", ""), ask.fields.get("new_price", "").strip()
    if bool(tool) != bool(price):
        raise MeterError("a new entry needs both a tool's name and a price")
    if tool:
        yield PriceEdit(("tools",), tool, price)


def _as_typed(price: Decimal) -> str:
    return f"{price:f}"


def _standing(ask: Ask, snapshot: Transaction) -> dict[str, Any]:
    """A refused form keeps the version that it was based on, so trying again overwrites nobody."""
    versions, timeline = history(snapshot), snapshot.terms.timeline
    return {
        "based_on": ask.fields.get("based_on", len(versions)),
        "current": next((version for version in versions if version["in_force"]), None),
        "scheduled": [versions[v.number - 1] for v in timeline.in_order if v.starts_at > now()],
        "watched": ask.watched_file and str(ask.watched_file),
        "book_problem": ask.book_problem,
    }


@pages.get("/prices")
def prices_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        version = snapshot.terms.timeline.in_force(now())
        book = version.book if version else Book("USD")
        rows = [
            {
                "section": dotted(row.section),
                "name": row.name,
                "terms": row.description,
                "plain": row.price is not None and row.description == f"{plain(row.price)} each",
                "price": None if row.price is None else _as_typed(row.price),
                "field": price_field(row.section, row.name),
            }
            for row in flat_prices(book)
        ]
        unpriced = [
            {"name": tool, "calls": calls, "field": price_field(("tools",), tool)}
            for tool, calls in unpriced_tools(snapshot, book).most_common(UNPRICED_ROWS)
        ]
        values = _standing(ask, snapshot) | {"book": book, "rows": rows, "unpriced": unpriced}
        values["plans"] = [
            change
            for change in changes_between(None, book)
            if change["key"] in {dotted(("plans", name)) for name in book.plans}
        ]
        return render(ask, snapshot, "prices.html", **values)


@pages.get("/prices/edit")
def editor_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        timeline, source = snapshot.terms.timeline, ask.read(VersionQuery).version
        if "text" in ask.fields:
            text = ask.fields["text"]
        elif timeline.latest is None:
            text = new_book(unpriced_tools(snapshot, Book("USD")), "USD")
        else:
            text = find_version(snapshot, source).text
        return render(
            ask,
            snapshot,
            "editor.html",
            **_standing(ask, snapshot),
            version=source,
            text=text,
            lines=text.split("\n"),
            effective=ask.fields.get("effective", ""),
            problems=ask.error.problems if isinstance(ask.error, BookError) else (),
            meanwhile=_meanwhile(ask, snapshot) if isinstance(ask.error, Conflict) else None,
        )


def _meanwhile(ask: Ask, snapshot: Transaction) -> list[dict[str, str | None]]:
    published, seen = snapshot.terms.timeline.published, ask.read(DraftForm).based_on
    old = published[seen - 1].book if 0 < seen <= len(published) else None
    return changes_between(old, published[-1].book) if published else []


def _form_again(ask: Ask) -> Answer:
    if "text" in ask.fields:
        return editor_page(ask)
    if isinstance(ask.error, Conflict):
        # The table's fields hold the old prices of rows that were not touched.
        ask = replace(ask, fields={})
    return prices_page(ask)


@pages.post("/prices/edit", _form_again)
def keep_editing(ask: Ask) -> Answer:
    return editor_page(ask)


@pages.post("/prices/preview", _form_again)
def preview_page(ask: Ask) -> Answer:
    form = ask.read(DraftForm)
    with ask.ledger.read() as snapshot:
        book_drafts.require_latest(snapshot, form.based_on)
        draft = book_drafts.read_draft(_draft_text(ask, snapshot))
        preview = book_drafts.preview_draft(snapshot, draft, form.effective)
        return render(
            ask,
            snapshot,
            "preview.html",
            **_standing(ask, snapshot),
            preview=preview,
            last_month=_by_customer(preview["last_month"]),
            effective=form.effective or "",
            currency=draft.book.currency,
        )


def _draft_text(ask: Ask, snapshot: Transaction) -> str:
    if "text" in ask.fields:
        return ask.fields["text"]
    if (going_back := ask.read(VersionQuery).version) is not None:
        return find_version(snapshot, going_back).text
    if (current := snapshot.terms.timeline.in_force(now())) is None:
        text, book = new_book((), ask.fields.get("currency", "")), None
    else:
        text, book = find_version(snapshot, current.number).text, current.book
    return book_drafts.with_edits(text, list(_edits(ask, book)))


def _by_customer(effect: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Usage for each customer, beside its invoice. Those that change most come first."""
    if effect is None:
        return []
    invoices = {invoice["customer"]: invoice for invoice in effect["invoices"]}
    figures = ("actual", "simulated", "difference")
    sums: dict[str | None, list[Decimal]] = {name: [Decimal(0)] * 3 for name in invoices}
    with exact():
        for row in effect["rows"]:
            so_far = sums.get(row["customer"], [Decimal(0)] * 3)
            sums[row["customer"]] = [
                a + Decimal(row[b]) for a, b in zip(so_far, figures, strict=True)
            ]
        order = sorted(sums, key=lambda name: (-abs(sums[name][2]), name or ""))
    return [
        {
            "customer": name,
            "invoice": invoices.get(name),
            **dict(zip(figures, map(plain, sums[name]), strict=True)),
        }
        for name in order
    ]


@pages.post("/prices/publish", _form_again)
def publish_draft(ask: Ask) -> Answer:
    form = ask.read(DraftForm)
    draft = book_drafts.read_draft(ask.fields.get("text", ""))
    done = book_drafts.publish_draft(
        ask.ledger, draft, form.effective, form.based_on, ask.watched_file
    )
    version, file = done["version"], done["file"]
    said = [
        f"Published version {version}." if done["new"] else f"This is version {version} already."
    ]
    if not done["settled"]:
        said.append("Calls are still being priced again.")
    if file and file["written"]:
        said.append(f"It was saved to {file['path']} too.")
    elif file:
        said.append(f"The file {file['path']} was not changed: {file['cause']}.")
    return redirect("/prices", " ".join(said))


@pages.get("/prices/history")
def history_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        timeline = snapshot.terms.timeline
        versions = history(snapshot)[: ask.read(VersionQuery).version][::-1]
        for version in versions[:HISTORY_ROWS]:
            number = version["version"]
            starts_at = timeline.published[number - 1].starts_at
            replaced = Timeline(timeline.published[: number - 1]).in_force(starts_at)
            before = replaced.book if replaced else None
            version["changes"] = changes_between(before, timeline.book(number))
        older = versions[HISTORY_ROWS]["version"] if len(versions) > HISTORY_ROWS else None
        values = _standing(ask, snapshot) | {"versions": versions[:HISTORY_ROWS], "older": older}
        return render(ask, snapshot, "history.html", **values)
