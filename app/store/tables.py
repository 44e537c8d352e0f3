"""The schema. A change here needs a migration, and a test compares the two.

A history is a chain of links, each named by the hash of its parent and its body, and a response or a conversation
holds only the last link. So histories that begin alike share their links, a history that is sent again adds only
what is new, and deleting one response can never shorten another's chain.
"""

from hashlib import sha256

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
)


class Id(TypeDecorator[str]):
    """An id that a client may have made up. PostgreSQL can hold no NUL, and index nothing long."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        is_awkward = value and dialect.name == "postgresql" and (len(value) > 256 or "\0" in value)
        return sha256(value.encode()).hexdigest() if value and is_awkward else value


metadata = MetaData()

bodies = Table(
    "bodies",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("json", LargeBinary, nullable=False),
)

links = Table(
    "links",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("parent", ForeignKey("links.hash"), index=True),
    Column("body", ForeignKey("bodies.hash"), nullable=False, index=True),
    Column("owner", String, nullable=False),
    Column("item_id", Id, index=True),
    Column("is_output", Boolean, nullable=False),
)

responses = Table(
    "responses",
    metadata,
    Column("id", Id, primary_key=True),
    Column("owner", String, nullable=False),
    Column("created_at", BigInteger, nullable=False, index=True),
    Column("json", LargeBinary, nullable=False),  # less what the two chains hold
    Column("preamble", ForeignKey("links.hash"), nullable=False, index=True),  # tools, then instructions
    Column("history", ForeignKey("links.hash"), index=True),  # all input, then the output
    Column("output_count", Integer, nullable=False),
    Column("runner", String),  # the process that is still working on it
    Column("events", LargeBinary),  # of a background response
    Column("cancelling", Boolean),  # a wish for its runner
)

journal = Table(
    "journal",
    metadata,
    Column("response", ForeignKey("responses.id", ondelete="CASCADE"), primary_key=True),
    Column("end", Integer, primary_key=True),  # how many events there are with these
    Column("lines", LargeBinary, nullable=False),
)

secret = Table("secret", metadata, Column("proof", String, primary_key=True))

conversations = Table(
    "conversations",
    metadata,
    Column("id", Id, primary_key=True),
    Column("owner", String, nullable=False),
    Column("json", LargeBinary, nullable=False),
    Column("history", ForeignKey("links.hash"), index=True),
)
