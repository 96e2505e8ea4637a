"""What has been sent to Stripe."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "stripe_exports",
        sa.Column("invoice", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("live", sa.Boolean, primary_key=True, autoincrement=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("stripe_customer", sa.Text),
        sa.Column("stripe_id", sa.Text),
        sa.Column("detail", sa.Text, nullable=False),
    )
