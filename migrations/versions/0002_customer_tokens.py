"""Keyed hashes of the tokens with which a customer reads its own usage."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "customer_tokens",
        sa.Column("hash", NAME, primary_key=True, autoincrement=False),
        sa.Column("customer", NAME, nullable=False),
        sa.Column("added_at", sa.BigInteger, nullable=False),
    )
