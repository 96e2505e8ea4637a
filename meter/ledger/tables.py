"""The tables as the newest migration leaves them. A test keeps the two in step."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.types import TypeEngine

from meter.pricing.money import plain


class DecimalText(TypeDecorator[str]):
    """Plain decimal text in Python and on SQLite, which has no exact type; else NUMERIC."""

    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return Numeric() if dialect.name == "postgresql" else Text()

    def process_bind_param(self, value: str | None, dialect: Dialect) -> Any:
        return Decimal(value) if value is not None and dialect.name == "postgresql" else value

    def result_processor(
        self, dialect: Dialect, coltype: Any
    ) -> Callable[[Any], str | None] | None:
        if dialect.name != "postgresql":
            return None
        return lambda value: plain(value) if isinstance(value, Decimal) else value


# Sorts by code point on both databases, as Python does.
Name = Text().with_variant(Text(collation="C"), "postgresql")
# Only a key that is spelt INTEGER becomes SQLite's row id.
Key = BigInteger().with_variant(Integer(), "sqlite")
Instant = BigInteger

metadata = MetaData()


def required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _partial(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


state = Table(
    "ledger_state",
    metadata,
    key("id", Integer),
    required("hash_key", LargeBinary),
    required("revision", BigInteger),
    required("last_seq", BigInteger),
    required("writes", BigInteger),
    required("closed_through", Integer),
    required("pruned_through", Integer),
)

calls = Table(
    "calls",
    metadata,
    key("seq", Key),
    required("exchange", Name),
    required("member", SmallInteger),
    required("time", Instant),
    required("day", Integer),
    Column("observation", LargeBinary),
    Column("status", Name),
    Column("reason", Name),
    required("batched", Boolean),
    Column("customer", Name),
    required("named_by", SmallInteger),
    Column("server", Name),
    Column("method", Name),
    Column("tool", Name),
    Column("client", Name),
    Column("list_amount", DecimalText),
    required("version", Integer),
    required("provisional", Boolean),
    required("since", Instant),
    required("plan", Name),
    required("variant", Name),
    required("units", Text),
    required("flags", Text),
    required("detail", Text),
    required("park", Text),
    Column("chain", BigInteger),
    required("further", Boolean),
    Column("opener", Name),
    Column("closed_at", Instant),
    Index("calls_by_exchange", "exchange", "member", unique=True),
    Index("calls_by_time", "time"),
    _partial("calls_by_chain", "chain IS NOT NULL", "chain", "time"),
    _partial("further_rounds", "further", "chain", "time"),
    _partial("rounds_by_opener", "opener IS NOT NULL", "opener"),
    _partial("held_calls", "status = 'held'", "time"),
    _partial("provisional_calls", "provisional", "time"),
    _partial("exchanges_without_call", "status IS NULL", "time"),
)

totals = Table(
    "totals",
    metadata,
    key("period", Integer),
    *(key(name, Name) for name in ("customer", "server", "method", "tool", "status", "reason")),
    key("since", Instant),
    key("version", Integer),
    *(key(name, Name) for name in ("plan", "variant", "unit")),
    required("calls", BigInteger),
    required("quantity", DecimalText),
    sqlite_with_rowid=False,
)

corrections = Table(
    "corrections",
    metadata,
    key("seq", Key),
    required("call_seq", BigInteger),
    Column("previous", Text),
    Index("corrections_by_call", "call_seq"),
)

task_links = Table(
    "task_links",
    metadata,
    key("task", Name),
    key("exchange", Name),
    Index("task_links_by_exchange", "exchange"),
    sqlite_with_rowid=False,
)

decisions = Table(
    "decisions",
    metadata,
    key("seq", Key),
    required("exchange", Name),
    required("member", SmallInteger),
    required("action", Text),
    required("note", Text),
    required("time", Instant),
    Column("customer", Name),
    Column("amount", DecimalText),
    Index("decisions_by_exchange", "exchange"),
)

books = Table(
    "books",
    metadata,
    key("version", Integer),
    required("starts_at", Instant),
    required("published_at", Instant),
    required("source", Text),
    required("text", Text),
)

book_sources = Table("book_sources", metadata, key("source", Name), required("text", Text))

customers = Table(
    "customers",
    metadata,
    key("name", Name),
    Column("address", Text),
    Column("tax_id", Text),
    Column("stripe_id", Text),
)

plan_changes = Table(
    "plan_changes", metadata, key("customer", Name), key("day", Integer), Column("plan", Name)
)

api_keys = Table(
    "api_keys",
    metadata,
    key("hash", Name),
    required("customer", Name),
    required("added_at", Instant),
    Column("revoked_at", Instant),
)

jobs = Table("jobs", metadata, key("seq", Key), required("scope", Text))

closings = Table(
    "closings",
    metadata,
    key("period", Integer),
    required("closed_at", Instant),
    required("book_version", Integer),
    required("last_seq", BigInteger),
)

invoices = Table(
    "invoices",
    metadata,
    key("number", Key),
    required("customer", Name),
    required("period", Integer),
    required("currency", Text),
    required("total", DecimalText),
    required("document", Text),
    required("inputs", Text),
    Index("invoices_by_period", "period", "customer", unique=True),
)

invoice_items = Table(
    "invoice_items",
    metadata,
    key("invoice", BigInteger),
    key("position", Integer),
    required("kind", Text),
    required("description", Text),
    Column("quantity", DecimalText),
    required("amount", DecimalText),
    Column("for_period", Integer),
)

adjustments = Table(
    "adjustments",
    metadata,
    key("seq", Key),
    required("customer", Name),
    required("amount", DecimalText),
    required("note", Text),
    required("time", Instant),
    Column("invoice", BigInteger),
)

listening = Table(
    "listening",
    metadata,
    key("collector", Name),
    key("started_at", Instant),
    required("seen_at", Instant),
    required("stopped", Boolean),
)

logs = Table(
    "logs",
    metadata,
    key("fingerprint", Name),
    required("name", Text),
    required("first_read_at", Instant),
    required("position", BigInteger),
    required("lines", BigInteger),
    required("tail", Text),
    Column("first_time", Instant),
    Column("last_time", Instant),
)
