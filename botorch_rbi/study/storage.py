"""A study's rows and settings in SQLite, in a file or in memory.

Every change is one transaction, synced to disk before it returns. The file uses SQLite's rollback
journal, which unlike a write-ahead log works on the network file systems of clusters, and it is
open only during a transaction. Values are JSON, keyed by the user's names.
"""

import json
import math
import os
import sqlite3
import threading
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from botorch_rbi.simulators.outcome import Outcome
from botorch_rbi.study.limits import MAX_INPUTS, MAX_POINTS
from botorch_rbi.study.rows import Row, select

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"bRBI")
_LOCK_SECONDS = 120  # How long to wait for other processes.
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR")
_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE rows (
        id INTEGER PRIMARY KEY,
        state TEXT NOT NULL CHECK (state IN ('pending', 'done', 'failed', 'retracted')),
        inputs TEXT NOT NULL,
        outputs TEXT NOT NULL DEFAULT '{}',
        reason TEXT NOT NULL DEFAULT '',
        origin TEXT NOT NULL,
        driver TEXT,
        created TEXT NOT NULL,
        finished TEXT
    )""",
)
# Closing any handle on a file drops all of a process's locks on it, so threads take turns.
_TURN = threading.RLock()


class StorageError(OSError):
    """The study's file could not be read or written. What was committed before is intact."""


class Store:
    """The rows and settings of a study. Threads and processes may share its file.

    Args:
        path: The file, which is made if there is none; None keeps everything in memory.
        input_names: Must be those that the file was made with, in any order.
        output_names: The outputs that a row needs to count as done. The file must know them.
        constants: Stored with each row. Rows that hold other values are "inapplicable".
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        input_names: Sequence[str],
        output_names: Sequence[str],
        constants: Mapping[str, float] | None = None,
    ) -> None:
        if len(input_names) > MAX_INPUTS:
            raise ValueError(f"{len(input_names)} inputs are past the limit of {MAX_INPUTS}.")
        self.path = None if path is None else Path(path).expanduser().absolute()
        self.input_names, self.output_names = list(input_names), list(output_names)
        self.constants = dict(constants or {})
        self._active: sqlite3.Connection | None = None
        self._memory = self._new_memory() if path is None else None
        if self.path is not None:
            _claim_file(self.path)
        with self.transaction(write=False) as database:
            is_new = _is_empty(database)
        if is_new:
            self._create()
        self._first_constants: dict[str, float] = self.get("constants") or {}
        self._check_names()
        if self.constants.keys() - {*self.get("inputs"), *self._first_constants}:
            self._adopt_constants()

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[sqlite3.Connection]:
        """Makes all that happens inside take effect together or not at all. It may be nested."""
        with _TURN:
            if self._active is not None:
                yield self._active
                return
            try:
                with self._connect() as database, database:
                    database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    self._active = database
                    yield database
            except sqlite3.Error as error:
                verb = "written" if write else "read"
                message = f"The study {self.path} could not be {verb}: {error}."
                if write and getattr(error, "sqlite_errorname", "").startswith(_NO_ROOM):
                    message += " Is the disk or a quota full? What was committed before is intact."
                raise StorageError(message) from None
            finally:
                self._active = None

    def rows(self, pending_only: bool = False) -> list[Row]:
        """All rows in order, or the pending ones without the cost of reading the others."""
        where = "WHERE state = 'pending'" if pending_only else ""
        with self.transaction(write=False) as database:
            records = database.execute(f"SELECT * FROM rows {where} ORDER BY id").fetchall()
        rows = [self._row(*record) for record in records]
        return select(rows, "pending") if pending_only else rows

    def room(self) -> int:
        """How many more rows the study can hold."""
        with self.transaction(write=False) as database:
            count = database.execute("SELECT count(*) FROM rows WHERE state != 'retracted'")
            return MAX_POINTS - count.fetchone()[0]

    def add(self, inputs: Mapping[str, float], origin: str) -> int:
        """Adds a pending row, and returns its id."""
        with self.transaction() as database:
            if self.room() < 1:
                raise ValueError(f"A study holds at most {MAX_POINTS} points.")
            return (
                database.execute(
                    "INSERT INTO rows (state, inputs, origin, created) VALUES ('pending', ?, ?, ?)",
                    (self._arguments(inputs), origin, _now()),
                ).lastrowid
                or 0
            )

    def finish(self, id: int | None, inputs: Mapping[str, float], outcome: Outcome) -> None:
        """Gives the pending row `id` its result. Any other result gets a new row."""
        with self.transaction() as database:
            pending = "SELECT 1 FROM rows WHERE id = ? AND state = 'pending'"
            if database.execute(pending, (id,)).fetchone() is None:
                id = self.add(inputs, "told")
            state = "done" if outcome.failure is None else "failed"
            reason = _storable(outcome.failure or "")
            database.execute(
                "UPDATE rows SET state = ?, inputs = ?, outputs = ?, reason = ?, finished = ?, "
                "driver = NULL WHERE id = ?",
                (state, self._arguments(inputs), _json(outcome.outputs), reason, _now(), id),
            )

    def amend(self, id: int, outputs: Mapping[str, float]) -> None:
        """Gives the row `id` further outputs. Those that it has stay as they are."""
        with self.transaction() as database:
            [held] = database.execute("SELECT outputs FROM rows WHERE id = ?", (id,)).fetchone()
            merged = json.loads(held)
            merged |= {name: value for name, value in outputs.items() if name not in merged}
            database.execute("UPDATE rows SET outputs = ? WHERE id = ?", (_json(merged), id))

    def retract(self, ids: Sequence[int], reason: str) -> None:
        """Sets rows aside. They stay in the file, and `reason` is added to the one they have."""
        with self.transaction() as database:
            rows = {row.id: row for row in self.rows()}
            if unknown := [id for id in ids if id not in rows]:
                raise ValueError(f"`ids` holds {unknown}, but the study has {len(rows)} rows.")
            for id in ids:
                reasons = _storable("; ".join(filter(None, [rows[id].reason, reason])))
                database.execute(
                    "UPDATE rows SET state = 'retracted', reason = ?, driver = NULL WHERE id = ?",
                    (reasons, id),
                )

    def assign(self, id: int, driver: str | None) -> None:
        """Notes which process is running the row `id`."""
        with self.transaction() as database:
            database.execute("UPDATE rows SET driver = ? WHERE id = ?", (driver, id))

    def get(self, name: str) -> Any:
        """The setting `name`, or None."""
        with self.transaction(write=False) as database:
            found = database.execute("SELECT value FROM settings WHERE name = ?", (name,))
            return json.loads((found.fetchone() or ["null"])[0])

    def set(self, name: str, value: Any) -> None:
        """Stores `value` as JSON."""
        with self.transaction() as database:
            database.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def __getstate__(self) -> dict[str, Any]:
        with _TURN:
            return {**vars(self), "_memory": self._memory and self._memory.serialize()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_memory"]:
            self._memory = self._new_memory()
            self._memory.deserialize(state["_memory"])

    def _new_memory(self) -> sqlite3.Connection:
        database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, database.close)
        return database

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if self._memory is not None:
            yield self._memory
            return
        assert self.path is not None
        # With `mode=rw`, a file that has vanished is an error and not a new, empty study.
        address = f"{sqlite_address(self.path)}?mode=rw"
        file = sqlite3.connect(address, timeout=_LOCK_SECONDS, isolation_level=None, uri=True)
        with closing(file):
            file.execute("PRAGMA synchronous = EXTRA")
            yield file

    def _create(self) -> None:
        with self.transaction() as database:
            if _is_empty(database):  # Unless another process was quicker.
                for statement in _SCHEMA:
                    database.execute(statement)
                self.set("identity", uuid.uuid4().hex)
                self.set("inputs", self.input_names)
                self.set("outputs", self.output_names)

    def _adopt_constants(self) -> None:
        """Rows from before a constant was stated were run with the value that it first gets."""
        with self.transaction():
            self._first_constants = self.constants | (self.get("constants") or {})
            self.set("constants", self._first_constants)

    def _arguments(self, inputs: Mapping[str, float]) -> str:
        return _json({**self.constants, **inputs})

    def _check_names(self) -> None:
        with self.transaction(write=False) as database:
            held = [json.loads(text) for (text,) in database.execute("SELECT inputs FROM rows")]
        stored, first = self.get("inputs"), self._first_constants
        # A constant that never varied may go back into the simulator.
        varied = [n for n in first if any(inputs.get(n, first[n]) != first[n] for inputs in held)]
        new = [name for name in self.input_names if name not in {*stored, *first}]
        stated = {*self.input_names, *self.constants}
        gone = [name for name in dict.fromkeys([*stored, *varied]) if name not in stated]
        if new or gone:
            raise ValueError(
                f"The study {self.path} has other inputs: only the problem has {new}, "
                f"and only the file has {gone}."
            )
        known = {*self.get("outputs"), *(name for row in self.rows() for name in row.outputs)}
        if new := [name for name in self.output_names if name not in known]:
            raise ValueError(
                f"The study {self.path} has other outputs: the problem needs {new}, "
                f"and the file has {sorted(known)}. Tell results with a further output before "
                "the event uses it."
            )

    def _row(self, id: int, state: str, inputs: str, outputs: str, reason: str, *rest: Any) -> Row:
        values = json.loads(outputs)
        # Whether a result is complete depends on the outputs that the event uses now.
        if state in ("done", "failed") and all(name in values for name in self.output_names):
            state, reason = "done", ""
        elif state == "done":
            state, reason = "incomplete", "an output that the event uses was not recorded"
        held = self._first_constants | json.loads(inputs)
        point = {name: held[name] for name in self.input_names} | self.constants
        for name, value in self.constants.items():
            if not math.isclose(held.get(name, value), value, rel_tol=1e-12):
                point[name] = held[name]
                if state != "retracted":
                    state, reason = "inapplicable", f"{name} is {held[name]} here, not {value}"
        return Row(id, state, point, values, reason, *rest)


def sqlite_address(path: PurePath) -> str:
    """An absolute path as SQLite's URI, which must name no host, as that of a UNC path would."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def _claim_file(path: Path) -> None:
    """Makes `path` if need be, and refuses a foreign or newer file before SQLite can alter it."""
    try:
        with _TURN:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            with open(path, "rb") as file:
                header = file.read(100)
    except OSError as error:
        raise StorageError(f"`storage` {path} could not be opened: {error.strerror}.") from None
    if not header:
        return
    # The layout of the header: https://www.sqlite.org/fileformat.html
    version, application = int.from_bytes(header[60:64]), int.from_bytes(header[68:72])
    if not header.startswith(b"SQLite format 3\0") or application != APPLICATION_ID:
        raise ValueError(f"`storage` {path} is not a botorch_rbi study. It was left untouched.")
    if version > FORMAT:
        raise ValueError(
            f"`storage` {path} has the newer format {version}, and this version of botorch_rbi "
            f"reads up to format {FORMAT}. It was left untouched."
        )


def _is_empty(database: sqlite3.Connection) -> bool:
    return database.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def _json(values: Mapping[str, float]) -> str:
    return json.dumps(dict(values), allow_nan=False)


def _storable(text: str) -> str:
    return text[:2000].encode(errors="backslashreplace").decode()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
