"""Responses and conversations, over chains of links."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "bodies",
        Column("hash", LargeBinary, primary_key=True),
        Column("json", LargeBinary, nullable=False),
    )
    op.create_table(
        "links",
        Column("hash", LargeBinary, primary_key=True),
        Column("parent", LargeBinary, ForeignKey("links.hash"), index=True),
        Column("body", LargeBinary, ForeignKey("bodies.hash"), nullable=False, index=True),
        Column("owner", String, nullable=False),
        Column("item_id", String, index=True),
        Column("is_output", Boolean, nullable=False),
    )
    op.create_table(
        "responses",
        Column("id", String, primary_key=True),
        Column("owner", String, nullable=False),
        Column("created_at", BigInteger, nullable=False, index=True),
        Column("json", LargeBinary, nullable=False),
        Column("preamble", LargeBinary, ForeignKey("links.hash"), nullable=False, index=True),
        Column("history", LargeBinary, ForeignKey("links.hash"), index=True),
        Column("output_count", Integer, nullable=False),
        Column("runner", String),
        Column("events", LargeBinary),
    )
    op.create_table(
        "conversations",
        Column("id", String, primary_key=True),
        Column("owner", String, nullable=False),
        Column("json", LargeBinary, nullable=False),
        Column("history", LargeBinary, ForeignKey("links.hash"), index=True),
    )
