"""Budgets, the outbox of alerts, and how far events have been looked for."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
DECIMAL = sa.Text().with_variant(sa.Numeric(), "postgresql")


def upgrade() -> None:
    op.create_table(
        "budgets",
        _key("customer", NAME),
        _required("amount", DECIMAL),
        _required("thresholds", sa.Text),
    )
    op.create_table(
        "alerts",
        _key("id", NAME),
        _required("seq", sa.BigInteger),
        _required("type", NAME),
        _required("created_at", sa.BigInteger),
        _required("body", sa.Text),
        _required("attempts", sa.Integer),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("delivered_at", sa.BigInteger),
        sa.Column("error", sa.Text),
    )
    op.create_index("alerts_by_seq", "alerts", ["seq"])
    op.create_index("alerts_by_type", "alerts", ["type", "created_at"])
    op.create_index("alerts_by_due", "alerts", ["due_at"])
    op.create_table("alert_marks", _key("name", NAME), _required("position", sa.BigInteger))


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)
