"""Customers: their details, plans, budgets and API keys."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from meter.billing.hashing import bare_credential
from meter.billing.identity import NamedBy
from meter.billing.instants import BEGINNING, now
from meter.billing.periods import format_period
from meter.billing.terms import Terms
from meter.errors import Conflict, MeterError, NotFound, Refused
from meter.ledger import customers as stored
from meter.ledger.budgets import Budget, stored_budgets
from meter.ledger.customers import Customer
from meter.ledger.database import Ledger, Transaction
from meter.ledger.jobs import Job, add_job
from meter.operations.budgets import change_budget
from meter.operations.pacing import Progress, no_progress
from meter.operations.resettling import catch_up
from meter.operations.text import checked_text, customer_name
from meter.pricing.money import plain

DETAILS: Final = ("address", "tax_id", "stripe_id")
NO_PLAN: Final = ""
MAX_KEY_LENGTH: Final = 8192


@dataclass(frozen=True)
class CustomerUpdate:
    name: str
    # Of DETAILS. An empty value clears one.
    details: Mapping[str, str] = field(default_factory=dict)
    # None leaves the plan as it is.
    plan: str | None = None
    # A date or a month; today when None.
    plan_from: str | None = None
    # Where the update came from, such as a file and line, for errors.
    place: str = ""
    # An amount a month, and percentages of it such as "50,80,100". None leaves one, "" clears it.
    budget: str | None = None
    thresholds: str | None = None


def update_customers(
    ledger: Ledger, updates: Sequence[CustomerUpdate], progress: Progress = no_progress
) -> int:
    """All or none. Returns how many calls changed their verdict or price."""
    # A file's reader notes such names itself.
    _refuse_lookalikes(ledger, [update.name for update in updates if not update.place])
    with ledger.write() as transaction:
        problems, replanned, rebudgeted = [], set[str](), False
        for update in updates:
            try:
                _apply(transaction, update, replanned)
                rebudgeted |= change_budget(
                    transaction, update.name, update.budget, update.thresholds
                )
            except MeterError as error:
                if not update.place:
                    raise
                problems.append(f"{update.place}: {error}")
        if problems:
            raise MeterError("\n".join(problems))
        if replanned or rebudgeted:
            transaction.revise()
    return catch_up(ledger, progress)


def _apply(transaction: Transaction, update: CustomerUpdate, replanned: set[str]) -> None:
    name = customer_name(update.name)
    details = {key: checked_text(key, value) or None for key, value in update.details.items()}
    stored.save_customer(transaction, name, details)
    if update.plan is None:
        if update.plan_from is not None:
            raise MeterError("from: says when a plan starts, and no plan is given")
        return
    terms, plan = transaction.terms, update.plan or None
    start = (
        now() if update.plan_from is None else terms.calendar.read_moment(update.plan_from, "from")
    )
    day = terms.calendar.day_of(start)
    if update.plan_from not in (None, "now") and start not in (
        BEGINNING,
        terms.calendar.start_of(day),
    ):
        raise MeterError(f"from: a plan starts at midnight. Write the date: {format_period(day)}")
    if start == BEGINNING:
        raise MeterError("from: a plan's fee is owed from its start, so give the real date")
    start = terms.calendar.start_of(day)
    later = [change.plan for change in terms.plans.get(name, ()) if change.day > day]
    if name not in replanned and {terms.plan_at(name, start)[0], *later} == {plan}:
        return
    plans = terms.timeline.latest.book.plans if terms.timeline.latest else {}
    if plan is not None and plan not in plans:
        known = (
            f"Its plans are: {', '.join(plans)}" if plans else "Publish a book that has it first"
        )
        raise MeterError(f"plan: the latest price book has no plan {plan!r}. {known}")
    if start < transaction.open_from:
        raise Refused(
            f"from: {format_period(day)} is in a closed month, where no plan can start. "
            "Use meter invoice adjust"
        )
    stored.save_plan(transaction, name, day, plan)
    replanned.add(name)
    add_job(transaction, Job(start, customer=name))


def list_customers(transaction: Transaction) -> list[dict[str, Any]]:
    """Everyone who is registered or has called."""
    return _describe(transaction, sorted(_known_names(transaction)))


def customer_profile(transaction: Transaction, name: str) -> dict[str, Any]:
    require_customer(transaction, name)
    return _describe(transaction, [name])[0]


def _known_names(transaction: Transaction) -> set[str]:
    return stored.registered_customers(transaction).keys() | stored.customers_with_calls(
        transaction
    )


def _refuse_lookalikes(ledger: Ledger, names: Sequence[str]) -> None:
    """Names are exact, so a slip of case or spacing would make a second customer."""
    with ledger.read() as snapshot:
        known = _known_names(snapshot)
    plain_forms = {" ".join(name.casefold().split()): name for name in known}
    for name in names:
        if name not in known and (other := plain_forms.get(" ".join(name.casefold().split()))):
            raise Conflict(f"customer: {name!r} would be new, beside {other!r}. Use that spelling")


def _describe(transaction: Transaction, names: Sequence[str]) -> list[dict[str, Any]]:
    terms, present = transaction.terms, now()
    registered = stored.registered_customers(transaction)
    budgets = stored_budgets(transaction)
    keys = Counter((key.customer, key.revoked_at is None) for key in terms.keys.values())
    return [
        {
            **vars(registered.get(name) or Customer(name)),
            "plan": terms.plan_at(name, present)[0],
            "plan_from": _plan_from(terms, name, present),
            "plans": [
                {"from": format_period(change.day), "plan": change.plan}
                for change in terms.plans.get(name, ())
            ],
            **_budget_json(budgets.get(name)),
            "keys": keys[name, True],
            "revoked_keys": keys[name, False],
        }
        for name in names
    ]


def _budget_json(budget: Budget | None) -> dict[str, Any]:
    if budget is None:
        return {"budget": None, "thresholds": []}
    return {"budget": plain(budget.amount), "thresholds": list(budget.thresholds)}


def _plan_from(terms: Terms, customer: str, instant: int) -> str | None:
    plan, since = terms.plan_at(customer, instant)
    return format_period(terms.calendar.day_of(since)) if plan else None


def require_customer(transaction: Transaction, name: str) -> None:
    if name not in _known_names(transaction):
        raise NotFound(f"there is no customer {name!r}. meter customers list shows them")


def _key_hash(transaction: Transaction, key: str) -> str:
    key = bare_credential(key.lstrip("\ufeff"))
    if not key:
        raise MeterError("the API key is empty")
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise MeterError(f"an API key is one line of at most {MAX_KEY_LENGTH} printable characters")
    return transaction.hasher.key(key)


def add_key(
    ledger: Ledger, name: str, key: str, *, reassign: bool = False, progress: Progress = no_progress
) -> int:
    """Returns how many calls changed. `reassign` corrects a key given to the wrong name."""
    _refuse_lookalikes(ledger, [name])
    with ledger.write() as transaction:
        hashed, keys = _key_hash(transaction, key), transaction.terms.keys
        if (owner := keys.get(hashed)) is not None and not reassign:
            if owner.customer != name or owner.revoked_at is not None:
                state = "was revoked for" if owner.revoked_at is not None else "belongs to"
                raise Conflict(
                    f"this key {state} {owner.customer}. --reassign gives it, with all its past "
                    f"calls, to {name}"
                )
            return 0
        stored.save_customer(transaction, customer_name(name), {})
        stored.save_key(transaction, hashed, name)
        add_job(transaction, Job(key=hashed))
        if not keys:
            # From now on the default customer covers only calls that carry no key.
            add_job(transaction, Job(named_by=int(NamedBy.DEFAULT)))
    return catch_up(ledger, progress)


def revoke_keys(
    ledger: Ledger, key: str | None, customer: str | None, when: str = "now"
) -> tuple[str, int]:
    """Revoke one key, or with none given, all of a customer's. Returns the owner and the count."""
    with ledger.write() as transaction:
        instant, keys = transaction.terms.calendar.read_moment(when, "at"), transaction.terms.keys
        if key is None:
            hashes = [hashed for hashed, owner in keys.items() if owner.customer == customer]
        else:
            hashes = [hashed] if (hashed := _key_hash(transaction, key)) in keys else []
        if not hashes:
            raise NotFound("this key is not registered" if key else f"{customer} has no key")
        name = keys[hashes[0]].customer
        if customer not in (None, name):
            raise Refused(f"this key belongs to {name}, not to {customer}")
        live = [h for h in hashes if (end := keys[h].revoked_at) is None or instant < end]
        for hashed in live:
            stored.save_revocation(transaction, hashed, instant)
            add_job(transaction, Job(instant, key=hashed))
    catch_up(ledger)
    return name, len(live)
