"""Customers, and one customer's usage, plan, budget, keys and tokens."""

from decimal import Decimal
from typing import Annotated, Any, Final

from msgspec import Meta

from meter.billing.instants import now
from meter.billing.invoices import total_of
from meter.ledger.customer_tokens import count_tokens
from meter.ledger.totals import Scope
from meter.operations import customer_tokens, customers, invoicing
from meter.operations.budgets import DEFAULT_THRESHOLDS, budget_states
from meter.operations.customers import DETAILS, CustomerUpdate, customer_profile, update_customers
from meter.operations.overview import overview
from meter.operations.report import Tally, make_report
from meter.operations.text import typed_amount
from meter.pricing.money import plain
from meter.terminal import counted
from meter.web.asking import Answer, Ask
from meter.web.console.chart import day_chart
from meter.web.console.months import shown_month
from meter.web.console.pages import Pages, redirect, render
from meter.web.console.wording import link
from meter.web.selection import Input

ROWS: Final = 100

pages = Pages()


class Search(Input):
    find: str = ""
    page: Annotated[int, Meta(ge=1, le=10**6)] = 1


@pages.get("/customers")
def customers_page(ask: Ask) -> Answer:
    search = ask.read(Search)
    with ask.ledger.read() as snapshot:
        month = shown_month(snapshot, ask)
        span = snapshot.terms.calendar.span_of(month.number)
        usage = make_report(snapshot, span, ("customer",)).groups
        rows: list[dict[str, Any]] = [
            customer | usage.get((customer["name"],), Tally()).as_json()
            for customer in customers.list_customers(snapshot)
            if search.find.casefold() in customer["name"].casefold()
        ]
        rows.sort(key=lambda row: Decimal(row["amount"]), reverse=True)
        return render(
            ask,
            snapshot,
            "customers.html",
            month=month,
            search=search,
            rows=rows[(search.page - 1) * ROWS : search.page * ROWS],
            last_page=-(-len(rows) // ROWS),
        )


@pages.post("/customers", customers_page)
def add_customer(ask: Ask) -> Answer:
    update_customers(ask.ledger, [CustomerUpdate(ask.fields.get("name", ""))])
    return _back(ask, "Saved.")


def _customer_page(ask: Ask, token: str | None) -> Answer:
    name = ask.fields.get("name", "")
    with ask.ledger.read() as snapshot:
        customer, month = customer_profile(snapshot, name), shown_month(snapshot, ask)
        figures = overview(snapshot, month.number, ask.day_amounts, Scope(name))
        invoice = next(iter(invoicing.preview(snapshot, month.number, name)), None)
        used = [line for line in invoice.lines if line.kind == "usage"] if invoice else []
        version = snapshot.terms.timeline.in_force(now())
        return render(
            ask,
            snapshot,
            "customer.html",
            customer=customer,
            month=month,
            figures=figures,
            chart=day_chart(figures["days"]),
            invoice=invoice,
            invoiced_usage=plain(total_of(used)),
            budget=next(iter(budget_states(snapshot, month.number, name)), None),
            plans=list(version.book.plans) if version else [],
            tokens=count_tokens(snapshot, name),
            new_token=token,
            default_thresholds=DEFAULT_THRESHOLDS,
        )


@pages.get("/customer")
def customer_page(ask: Ask) -> Answer:
    return _customer_page(ask, None)


def _back(ask: Ask, notice: str, changed: int = 0) -> Answer:
    notice += f" {counted(changed, 'call')} got a new verdict or price." if changed else ""
    return redirect(link("/customer", name=ask.fields.get("name")), notice)


@pages.post("/customer", customer_page)
def save_customer(ask: Ask) -> Answer:
    """Each of the page's forms sends only its own fields, and the others stay as they are."""
    fields = ask.fields
    budget = fields["budget"].strip() if "budget" in fields else None
    update = CustomerUpdate(
        fields.get("name", ""),
        {name: fields[name].strip() for name in DETAILS if name in fields},
        plan=fields.get("plan"),
        plan_from=fields.get("plan_from") or None,
        budget=budget,
        thresholds=fields.get("thresholds") if budget else None,
    )
    return _back(ask, "Saved.", update_customers(ask.ledger, [update]))


@pages.post("/customer/key", customer_page)
def add_key(ask: Ask) -> Answer:
    name, key = ask.fields.get("name", ""), ask.fields.get("key", "")
    if ask.fields.get("action") == "revoke":
        revoked = customers.revoke_keys(ask.ledger, key, name)[1]
        return _back(ask, f"Revoked {counted(revoked, 'key')}.")
    return _back(ask, "The key is registered.", customers.add_key(ask.ledger, name, key))


@pages.post("/customer/token", customer_page)
def add_token(ask: Ask) -> Answer:
    name = ask.fields.get("name", "")
    if ask.fields.get("action") == "revoke":
        revoked = customer_tokens.revoke_tokens(ask.ledger, name)
        return _back(ask, f"Revoked {counted(revoked, 'token')}.")
    return _customer_page(ask, customer_tokens.add_token(ask.ledger, name))


@pages.post("/customer/adjust", customer_page)
def adjust(ask: Ask) -> Answer:
    amount = typed_amount(ask.fields.get("amount", ""), signed=True)
    made = invoicing.adjust(
        ask.ledger, ask.fields.get("name", ""), amount, ask.fields.get("note", "")
    )
    return _back(ask, f"The next invoice gets an adjustment of {made.amount}.")
