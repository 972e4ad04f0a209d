"""Listing the newest of very many runs and recordings."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from uuid import uuid4

from sandbox import Sandbox
from table import Row, Target, check, interleaved

FEW, MANY = 100, 100_000


def multiply(database: Path, rows: int) -> None:
    """Copies the one real run and the one real recording, with its messages."""
    with closing(sqlite3.connect(database)) as db, db:
        for table in ("runs", "recordings"):
            _, _, *rest = db.execute(f"SELECT * FROM {table}").fetchone()
            copies = ((number, uuid4().hex, *rest) for number in range(2, rows + 1))
            db.executemany(f"INSERT INTO {table} VALUES (?, ?{', ?' * len(rest)})", copies)
        db.execute("""INSERT INTO recorded_messages SELECT key + ((number - 1) << 32), ts_ms, from_client, bytes
                      FROM recordings, recorded_messages WHERE number > 1""")


def measure(box: Sandbox) -> Iterator[Row]:
    states = {rows: box.folder(f"state-{rows}") for rows in (FEW, MANY)}
    for rows, state in states.items():
        box.run([box.relay, "run", "it"], RELAY_STATE_DIR=str(state))
        box.run([box.relay, "record", "--", "cat"], b'{"jsonrpc":"2.0","method":"hi"}\n', RELAY_STATE_DIR=str(state))
        multiply(state / "relay.db", rows)

    def runs(rows: int) -> float:
        took, listed = box.time_relay("runs", "list", "--json", RELAY_STATE_DIR=str(states[rows]))
        check([run["status"] for run in listed["runs"]] == ["success"] * 20, listed)
        return took

    def recordings(rows: int) -> float:
        took, listed = box.time_relay("recordings", "list", "--json", RELAY_STATE_DIR=str(states[rows]))
        check([recording["messages"] for recording in listed] == [2] * 20, listed)
        return took

    for work in (recordings, runs):
        few, many = interleaved(101, partial(work, FEW), partial(work, MANY))
        yield Row(f"`{work.__name__} list`, {MANY:,} rows", many, "ms", (f"{FEW}", few), Target(2, on_ratio=True))
