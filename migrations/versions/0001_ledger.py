"""The ledger, its hash key, and the views `usage` and `invoice_lines`."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
DECIMAL = sa.Text().with_variant(sa.Numeric(), "postgresql")


def upgrade() -> None:
    _create_tables()
    _create_views()
    first_row = sa.text("INSERT INTO ledger_state VALUES (1, :key, 0, 0, 0, 0, 0)")
    op.get_bind().execute(first_row, {"key": secrets.token_bytes(32)})


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _partial_index(name: str, columns: list[str], condition: str) -> None:
    where = sa.text(condition)
    op.create_index(name, "calls", columns, sqlite_where=where, postgresql_where=where)


def _create_tables() -> None:
    op.create_table(
        "ledger_state",
        _key("id", sa.Integer),
        _required("hash_key", sa.LargeBinary),
        _required("revision", sa.BigInteger),
        _required("last_seq", sa.BigInteger),
        _required("writes", sa.BigInteger),
        _required("closed_through", sa.Integer),
        _required("pruned_through", sa.Integer),
    )
    op.create_table(
        "calls",
        _key("seq", KEY),
        _required("exchange", NAME),
        _required("member", sa.SmallInteger),
        _required("time", sa.BigInteger),
        _required("day", sa.Integer),
        sa.Column("observation", sa.LargeBinary),
        sa.Column("status", NAME),
        sa.Column("reason", NAME),
        _required("batched", sa.Boolean),
        sa.Column("customer", NAME),
        _required("named_by", sa.SmallInteger),
        sa.Column("server", NAME),
        sa.Column("method", NAME),
        sa.Column("tool", NAME),
        sa.Column("client", NAME),
        sa.Column("list_amount", DECIMAL),
        _required("version", sa.Integer),
        _required("provisional", sa.Boolean),
        _required("since", sa.BigInteger),
        _required("plan", NAME),
        _required("variant", NAME),
        _required("units", sa.Text),
        _required("flags", sa.Text),
        _required("detail", sa.Text),
        _required("park", sa.Text),
        sa.Column("chain", sa.BigInteger),
        _required("further", sa.Boolean),
        sa.Column("opener", NAME),
        sa.Column("closed_at", sa.BigInteger),
    )
    _partial_index("calls_by_chain", ["chain", "time"], "chain IS NOT NULL")
    op.create_index("calls_by_exchange", "calls", ["exchange", "member"], unique=True)
    op.create_index("calls_by_time", "calls", ["time"])
    _partial_index("exchanges_without_call", ["time"], "status IS NULL")
    _partial_index("further_rounds", ["chain", "time"], "further")
    _partial_index("held_calls", ["time"], "status = 'held'")
    _partial_index("provisional_calls", ["time"], "provisional")
    _partial_index("rounds_by_opener", ["opener"], "opener IS NOT NULL")
    op.create_table(
        "totals",
        _key("period", sa.Integer),
        _key("customer", NAME),
        _key("server", NAME),
        _key("method", NAME),
        _key("tool", NAME),
        _key("status", NAME),
        _key("reason", NAME),
        _key("since", sa.BigInteger),
        _key("version", sa.Integer),
        _key("plan", NAME),
        _key("variant", NAME),
        _key("unit", NAME),
        _required("calls", sa.BigInteger),
        _required("quantity", DECIMAL),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "corrections",
        _key("seq", KEY),
        _required("call_seq", sa.BigInteger),
        sa.Column("previous", sa.Text),
    )
    op.create_index("corrections_by_call", "corrections", ["call_seq"])
    op.create_table(
        "task_links", _key("task", NAME), _key("exchange", NAME), sqlite_with_rowid=False
    )
    op.create_index("task_links_by_exchange", "task_links", ["exchange"])
    op.create_table(
        "decisions",
        _key("seq", KEY),
        _required("exchange", NAME),
        _required("member", sa.SmallInteger),
        _required("action", sa.Text),
        _required("note", sa.Text),
        _required("time", sa.BigInteger),
        sa.Column("customer", NAME),
        sa.Column("amount", DECIMAL),
    )
    op.create_index("decisions_by_exchange", "decisions", ["exchange"])
    op.create_table(
        "books",
        _key("version", sa.Integer),
        _required("starts_at", sa.BigInteger),
        _required("published_at", sa.BigInteger),
        _required("source", sa.Text),
        _required("text", sa.Text),
    )
    op.create_table("book_sources", _key("source", NAME), _required("text", sa.Text))
    op.create_table(
        "customers",
        _key("name", NAME),
        sa.Column("address", sa.Text),
        sa.Column("tax_id", sa.Text),
        sa.Column("stripe_id", sa.Text),
    )
    op.create_table(
        "plan_changes", _key("customer", NAME), _key("day", sa.Integer), sa.Column("plan", NAME)
    )
    op.create_table(
        "api_keys",
        _key("hash", NAME),
        _required("customer", NAME),
        _required("added_at", sa.BigInteger),
        sa.Column("revoked_at", sa.BigInteger),
    )
    op.create_table("jobs", _key("seq", KEY), _required("scope", sa.Text))
    op.create_table(
        "closings",
        _key("period", sa.Integer),
        _required("closed_at", sa.BigInteger),
        _required("book_version", sa.Integer),
        _required("last_seq", sa.BigInteger),
    )
    op.create_table(
        "invoices",
        _key("number", KEY),
        _required("customer", NAME),
        _required("period", sa.Integer),
        _required("currency", sa.Text),
        _required("total", DECIMAL),
        _required("document", sa.Text),
        _required("inputs", sa.Text),
    )
    op.create_index("invoices_by_period", "invoices", ["period", "customer"], unique=True)
    op.create_table(
        "invoice_items",
        _key("invoice", sa.BigInteger),
        _key("position", sa.Integer),
        _required("kind", sa.Text),
        _required("description", sa.Text),
        sa.Column("quantity", DECIMAL),
        _required("amount", DECIMAL),
        sa.Column("for_period", sa.Integer),
    )
    op.create_table(
        "adjustments",
        _key("seq", KEY),
        _required("customer", NAME),
        _required("amount", DECIMAL),
        _required("note", sa.Text),
        _required("time", sa.BigInteger),
        sa.Column("invoice", sa.BigInteger),
    )
    op.create_table(
        "listening",
        _key("collector", NAME),
        _key("started_at", sa.BigInteger),
        _required("seen_at", sa.BigInteger),
        _required("stopped", sa.Boolean),
    )
    op.create_table(
        "logs",
        _key("fingerprint", NAME),
        _required("name", sa.Text),
        _required("first_read_at", sa.BigInteger),
        _required("position", sa.BigInteger),
        _required("lines", sa.BigInteger),
        _required("tail", sa.Text),
        sa.Column("first_time", sa.BigInteger),
        sa.Column("last_time", sa.BigInteger),
    )


def _month(column: str) -> str:
    digits = f"CAST({column} AS TEXT)"
    return f"substr({digits}, 1, 4) || '-' || substr({digits}, 5, 2)"


def _create_views() -> None:
    if op.get_bind().dialect.name == "postgresql":
        time = "to_timestamp(time / 1000000) + time % 1000000 * interval '1 microsecond'"
    else:
        seconds = "strftime('%Y-%m-%dT%H:%M:%S', time / 1000000, 'unixepoch')"
        time = f"{seconds} || printf('.%06dZ', time % 1000000)"
    op.execute(f"""
        CREATE VIEW usage AS SELECT
            CASE WHEN batched THEN exchange || '#' || member ELSE exchange END AS id,
            {time} AS time,
            {_month("day")} AS period,
            {_month("day")} || '-' || substr(CAST(day AS TEXT), 7, 2) AS day,
            customer, server, method, tool, client, status, reason, flags, list_amount,
            NULLIF(version, 0) AS book_version,
            NULLIF(plan, '') AS plan,
            NULLIF(variant, '') AS variant,
            NULLIF(units, '') AS units
        FROM calls WHERE status IS NOT NULL
    """)
    op.execute(f"""
        CREATE VIEW invoice_lines AS SELECT
            number, customer, {_month("period")} AS period, currency,
            position, kind, description, quantity, amount,
            {_month("for_period")} AS for_period
        FROM invoices JOIN invoice_items ON invoice = number
    """)
