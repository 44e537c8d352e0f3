"""The schema. A change here needs a migration, and a test compares the two.

A history is a chain of links, each named by the hash of its parent and its body, and a response or a conversation
holds only the last link. So histories that begin alike share their links, a history that is sent again adds only
what is new, and deleting one response can never shorten another's chain.
"""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, MetaData, String, Table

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
    Column("item_id", String, index=True),
    Column("is_output", Boolean, nullable=False),
)

responses = Table(
    "responses",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("created_at", BigInteger, nullable=False, index=True),
    Column("json", LargeBinary, nullable=False),  # less what the two chains hold
    Column("preamble", ForeignKey("links.hash"), nullable=False, index=True),  # tools, then instructions
    Column("history", ForeignKey("links.hash"), index=True),  # all input, then the output
    Column("output_count", Integer, nullable=False),
    Column("runner", String),  # the process that is still working on it
    Column("events", LargeBinary),  # of a background response
)

conversations = Table(
    "conversations",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("json", LargeBinary, nullable=False),
    Column("history", ForeignKey("links.hash"), index=True),
)
