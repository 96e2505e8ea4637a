"""What the API answers with. These describe the JSON, and tests hold real answers to them."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct, field

from meter.billing.invoices import Invoice

Amount = Annotated[str, Meta(pattern=r"^-?[0-9]+(\.[0-9]+)?$", description="An exact decimal.")]
Instant = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]

T = TypeVar("T")


class Page(Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None


class Problem(Struct):
    line: int
    key: str
    cause: str


class Error(Struct):
    code: str
    message: str
    problems: list[Problem] = []


class ErrorAnswer(Struct):
    error: Error


class Tally(Struct):
    billed: int
    free: int
    held: int
    amount: Amount


class ReportRow(Tally):
    """It has the keys that `by` names. Null is an unknown name."""

    customer: str | None = None
    server: str | None = None
    tool: str | None = None
    method: str | None = None
    reason: str | None = None
    client: str | None = None
    day: str | None = None
    month: str | None = None


class Report(Struct):
    currency: str | None
    rows: list[ReportRow]
    total: Tally


class Call(Struct):
    id: str
    time: Instant
    customer: str | None
    server: str | None
    method: str | None
    tool: str | None
    status: Literal["billed", "free", "held"]
    reason: str
    flags: list[str]
    list_amount: Amount | None
    client: str | None
    detail: str | None
    park: str | None
    park_until: str | None


class Step(Struct):
    unit: str
    label: str
    quantity: Amount
    each: Amount
    amount: Amount


class Decision(Struct):
    action: Literal["bill", "waive"]
    note: str
    time: Instant
    customer: str | None
    amount: Amount | None


class Explanation(Call):
    why: str
    remedy: str | None
    named_by: str | None
    request: str
    response: str | None
    rounds: list[str]
    book_version: int | None
    price_from_later_version: bool
    rule: str | None
    rate: str | None
    plan: str | None
    variant: str | None
    quantities: dict[str, Amount]
    working: list[Step]
    currency: str | None
    amount: Amount | None
    decisions: list[Decision]


class Day(Struct):
    day: str
    amount: Amount


class Ranked(Tally):
    name: str | None


class Overview(Struct):
    currency: str | None
    period: str
    total: Tally
    previous_period: str
    previous_total: Tally
    days: list[Day]
    top_customers: list[Ranked]
    top_tools: list[Ranked]


class HeldReason(Struct):
    reason: str
    calls: int


class UnpricedTool(Struct):
    tool: str
    calls: int


class Gap(Struct):
    start: Instant = field(name="from")
    to: Instant
    covered_by_log: bool


class Attention(Struct):
    held: list[HeldReason]
    unpriced: list[UnpricedTool]
    gaps: list[Gap]
    months_to_close: list[str]
    notes: list[str]
    book_problem: str | None


class Version(Struct):
    version: int
    effective: Instant | None
    published: Instant
    source: str
    in_force: bool


class Price(Struct):
    section: str
    name: str
    price: Amount | None
    terms: str


class Book(Version):
    currency: str
    prices: list[Price]
    text: str
    latest_version: int


class Change(Struct):
    key: str
    before: str | None
    after: str | None


class Compared(Struct):
    actual: Amount
    simulated: Amount
    difference: Amount


class EffectRow(Compared):
    customer: str | None
    tool: str | None
    billed: int
    unpriced: int


class EffectTotal(Compared):
    billed: int
    unpriced: int
    moved: int


class EffectOnInvoice(Compared):
    customer: str


class Effect(Struct):
    currency: str
    rows: list[EffectRow]
    total: EffectTotal
    invoices: list[EffectOnInvoice]


class Preview(Struct):
    text: str
    effective: Instant | None
    replaces: int | None
    changes: list[Change]
    warnings: list[Problem]
    last_period: str
    last_month: Effect | None
    publication: Effect | None
    notes: list[str]


class WatchedFile(Struct):
    path: str
    written: bool
    cause: str | None


class Publication(Struct):
    version: int
    effective: Instant | None
    new: bool
    settled: bool
    file: WatchedFile | None


class HeldGroup(HeldReason):
    customer: str | None
    server: str
    tool: str | None
    why: str
    remedy: str


class Changed(Struct):
    changed_calls: int


class Revoked(Struct):
    revoked: int


class Token(Struct):
    token: str


class PlanChange(Struct):
    start: str = field(name="from")
    plan: str | None


class Customer(Struct):
    name: str
    address: str | None
    tax_id: str | None
    stripe_id: str | None
    plan: str | None
    plan_from: str | None
    plans: list[PlanChange]
    keys: int
    revoked_keys: int
    budget: Amount | None
    thresholds: list[int]


class Budget(Struct):
    customer: str
    budget: Amount
    spend: Amount
    thresholds: list[int]
    spent: bool


class Adjustment(Struct):
    customer: str
    amount: Amount
    note: str


class Obstacle(Struct):
    code: Literal["no_book", "not_ended", "earlier_open", "held"]
    message: str


class Export(Struct):
    number: int
    state: str
    stripe_id: str | None
    detail: str | None


class Month(Struct):
    period: str
    closed: bool
    obstacles: list[Obstacle]
    caveats: list[str]
    exports: list[Export]


class Closing(Struct):
    invoices: list[Invoice]
    already: bool
    caveats: list[str]


class Alert(Struct):
    id: str
    time: Instant
    type: str
    state: Literal["waiting", "delivered", "failed", "skipped"]
    attempts: int
    next_attempt: Instant | None
    delivered_at: Instant | None
    error: str | None
    summary: str
    data: dict[str, Any]


class Rejected(Struct):
    line: int
    cause: str


class Imported(Struct):
    accepted: int
    rejected: list[Rejected]
