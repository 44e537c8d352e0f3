"""What replicas need: a journal of running responses, a way to cancel one, and proof of a shared secret."""

from alembic import op
from sqlalchemy import Boolean, Column, ForeignKey, Integer, LargeBinary, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("responses", Column("cancelling", Boolean))
    op.create_table(
        "journal",
        Column("response", String, ForeignKey("responses.id", ondelete="CASCADE"), primary_key=True),
        Column("end", Integer, primary_key=True),
        Column("lines", LargeBinary, nullable=False),
    )
    op.create_table("secret", Column("proof", String, primary_key=True))
