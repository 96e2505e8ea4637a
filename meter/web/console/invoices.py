"""A month's invoices, the checks before closing it, and one invoice."""

from decimal import Decimal

from meter.billing.invoices import minor
from meter.errors import MeterError, NotFound
from meter.ledger.totals import Scope
from meter.operations import invoicing
from meter.operations.export.stripe_state import export_states
from meter.operations.overview import doubts
from meter.operations.typesetting import period_name
from meter.pricing.money import ZERO, exact
from meter.terminal import counted
from meter.web.asking import Answer, Ask
from meter.web.console.months import shown_month
from meter.web.console.pages import Pages, redirect, render
from meter.web.console.wording import link

pages = Pages()


@pages.get("/invoices")
def invoices_page(ask: Ask) -> Answer:
    with ask.ledger.read() as snapshot:
        month = shown_month(snapshot, ask, "last-month")
        invoices = invoicing.preview(snapshot, month.number)
        closed = invoicing.is_closed(snapshot, month.number)
        obstacles = [] if closed else invoicing.obstacles(snapshot, month.number)
        with exact():
            total = sum((Decimal(invoice.total) for invoice in invoices), ZERO)
        return render(
            ask,
            snapshot,
            "invoices.html",
            month=month,
            invoices=invoices,
            total=minor(total, invoices[0].currency) if invoices else "0",
            closed=closed,
            obstacles={obstacle.code: obstacle.message for obstacle in obstacles},
            held=invoicing.held_calls(snapshot, month.number).total(),
            caveats=doubts(snapshot, snapshot.terms.calendar.span_of(month.number)),
            exports=export_states(snapshot, month.number),
        )


@pages.post("/invoices/close", invoices_page)
def close_month(ask: Ask) -> Answer:
    if not (ask.fields.get("period") and ask.fields.get("final")):
        raise MeterError("Tick the box to confirm that closing is final.")
    with ask.ledger.read() as snapshot:
        month = shown_month(snapshot, ask)
    closed = invoicing.close_month(ask.ledger, month.number, allow_held="allow_held" in ask.fields)
    state = "was closed already" if closed.already else "is closed"
    notice = (
        f"{period_name(month.period)} {state}, with {counted(len(closed.invoices), 'invoice')}."
    )
    return redirect(link("/invoices", period=month.period), notice)


@pages.get("/invoice")
def invoice_page(ask: Ask) -> Answer:
    customer = Scope.of(ask.fields.get("customer", ""), None, None).customer
    with ask.ledger.read() as snapshot:
        month = shown_month(snapshot, ask, "last-month")
        if not (invoices := invoicing.preview(snapshot, month.number, customer)):
            raise NotFound(f"{customer} has no invoice for {period_name(month.period)}")
        export = export_states(snapshot, month.number).get(invoices[0].number or 0)
        return render(ask, snapshot, "invoice.html", invoice=invoices[0], export=export)
