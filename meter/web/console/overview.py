"""The first page: a month at a glance, or with an empty ledger, how to connect a proxy."""

from typing import Final

from meter.ledger.arrivals import latest_arrivals
from meter.operations.alerts import list_alerts
from meter.operations.budgets import budget_states
from meter.operations.overview import TOP, attention, overview
from meter.web.asking import Answer, Ask
from meter.web.console.chart import day_chart
from meter.web.console.months import periods_with_calls, shown_month
from meter.web.console.pages import Pages, render
from meter.web.console.wording import percent

_ALERTS: Final = 5

pages = Pages()


@pages.get("/")
def overview_page(ask: Ask) -> Answer:
    collector = ask.collector
    with ask.ledger.read() as snapshot:
        periods = periods_with_calls(snapshot)
        if not periods and not latest_arrivals(snapshot, 1):
            return render(
                ask,
                snapshot,
                "welcome.html",
                tap=collector.settings.tap.replace("0.0.0.0", "127.0.0.1"),
                tap_has_token=bool(collector.settings.tap_token),
                book_problem=ask.book_problem,
            )
        month = shown_month(snapshot, ask)
        figures = overview(snapshot, month.number, ask.day_amounts)
        budgets = budget_states(snapshot, month.number)
        return render(
            ask,
            snapshot,
            "overview.html",
            month=month,
            latest_period=periods[0] if periods else None,
            figures=figures,
            chart=day_chart(figures["days"]),
            attention=attention(snapshot),
            book_problem=ask.book_problem,
            budgets=sorted(budgets, key=lambda b: -percent(b["spend"], b["budget"]))[:TOP],
            spent=[] if month.following else [b for b in budgets if b["spent"]],
            alerts=list_alerts(snapshot, _ALERTS),
        )
