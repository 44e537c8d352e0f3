"""What servers tell each other of a background response while it runs: its events, and a wish to cancel it."""

from collections.abc import Sequence

from sqlalchemy import Connection, insert, select, update

from app.store.tables import journal, responses


def append(db: Connection, id: str, start: int, lines: Sequence[bytes]) -> None:
    """Only lines that it does not have yet: a write may have been made although its answer was lost."""
    if db.scalar(select(responses.c.runner).where(responses.c.id == id)):
        fresh = lines[max(length(db, id) - start, 0) :]
        if fresh:
            db.execute(insert(journal), {"response": id, "end": start + len(lines), "lines": b"\n".join(fresh)})


def length(db: Connection, id: str) -> int:
    return db.scalar(select(journal.c.end).where(journal.c.response == id).order_by(journal.c.end.desc()).limit(1)) or 0


def read(db: Connection, id: str, start: int) -> list[bytes]:
    query = select(journal).where(journal.c.response == id, journal.c.end > start).order_by(journal.c.end)
    rows = db.execute(query).all()
    return [line for row in rows for line in row.lines.split(b"\n")][start - rows[-1].end :] if rows else []


def ask_to_cancel(db: Connection, id: str) -> None:
    db.execute(update(responses).where(responses.c.id == id), {"cancelling": True})


def is_wanted(db: Connection, id: str) -> bool:
    row = db.execute(select(responses.c.cancelling).where(responses.c.id == id)).first()
    return row is not None and not row.cancelling
