import copy
import sqlite3
from contextlib import closing
from multiprocessing import get_context
from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi.simulators.outcome import Outcome
from botorch_rbi.study.storage import StorageError, Store, sqlite_address


def tell(store, x, **outputs):
    store.finish(None, {"x": x, "s": 0.0}, Outcome(outputs))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a study? #1%.db"


@given(st.text(min_size=1), st.floats(allow_nan=False, allow_infinity=False), st.text(min_size=1))
def test_names_values_and_reasons_come_back_exactly(name, value, reason):
    reason = f"'); DROP TABLE rows; --{reason}"
    store = Store(None, [name], ["y"])
    store.finish(None, {name: value}, Outcome(failure=reason))
    [row] = store.rows()
    assert (row.inputs, row.reason) == ({name: value}, reason)


def test_a_transaction_that_raises_leaves_nothing(path):
    store = Store(path, ["x", "s"], ["y"])
    with pytest.raises(KeyboardInterrupt), store.transaction():
        tell(store, 1.0, y=1.0)
        raise KeyboardInterrupt
    assert store.rows() == []
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_second_result_for_a_row_does_not_replace_the_first():
    store = Store(None, ["x"], ["y"])
    id = store.add({"x": 1.0}, "initial")
    store.finish(id, {"x": 1.0}, Outcome({"y": 1.0}))
    store.finish(id, {"x": 1.0}, Outcome({"y": 2.0}))
    assert [row.outputs["y"] for row in store.rows()] == [1, 2]


def test_changed_names_are_refused_with_the_difference(path):
    tell(Store(path, ["x", "s"], ["y"]), 1.0, y=1.0)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"problem has \['load'\].*file has \['s'\]"):
        Store(path, ["x", "load"], ["y"])
    with pytest.raises(ValueError, match=r"needs \['z'\].*has \['y'\]"):
        Store(path, ["x", "s"], ["z"])
    assert len(Store(path, ["s", "x"], ["y"]).rows()) == 1
    assert path.read_bytes() == before


def test_a_row_is_done_only_if_it_has_the_outputs_now_in_use(path):
    store = Store(path, ["x", "s"], ["y"])
    tell(store, 1.0, y=1.0, z=2.0)
    tell(store, 2.0, y=1.0)
    store.finish(None, {"x": 3.0, "s": 0.0}, Outcome({"z": 2.0}, "the output 'y' is nan"))
    states = [row.state for row in Store(path, ["x", "s"], ["z"]).rows()]
    assert states == ["done", "incomplete", "done"]


@pytest.mark.parametrize("kind", ["text", "sqlite", "wal", "newer"])
def test_a_foreign_or_newer_file_is_refused_untouched(path, kind):
    if kind == "text":
        path.write_text("x,y\n1,2\n")
    else:
        if kind == "newer":
            Store(path, ["x"], ["y"])
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA journal_mode = {'WAL' if kind == 'wal' else 'DELETE'}")
            database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="format 2" if kind == "newer" else "not a botorch_rbi"):
        Store(path, ["x"], ["y"])
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_damaged_or_vanished_file_is_an_error_and_not_a_new_study(path):
    store = Store(path, ["x", "s"], ["y"])
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(StorageError, match="malformed"):
        Store(path, ["x", "s"], ["y"])
    path.unlink()
    with pytest.raises(StorageError, match="could not be written"):
        tell(store, 1.0, y=1.0)
    assert not path.exists()


def tell_many(path, first):
    store = Store(path, ["x", "s"], ["y"])
    for x in range(first, first + 25):
        tell(store, x, y=x)


def test_processes_that_make_and_tell_one_study_lose_nothing(path):
    fork = get_context("fork")
    tellers = [fork.Process(target=tell_many, args=(path, first)) for first in (0, 25, 50)]
    for teller in tellers:
        teller.start()
    for teller in tellers:
        teller.join()
    rows = Store(path, ["x", "s"], ["y"]).rows()
    assert sorted(row.outputs["y"] for row in rows) == list(range(75))


def test_a_copy_of_a_store_in_memory_is_independent():
    store = Store(None, ["x", "s"], ["y"])
    tell(store, 1.0, y=1.0)
    twin = copy.deepcopy(store)
    tell(twin, 2.0, y=2.0)
    assert (len(store.rows()), len(twin.rows())) == (1, 2)


def test_a_unc_path_gives_sqlite_no_host(tmp_path):
    assert sqlite_address(PureWindowsPath(r"\\nas\runs\a b.db")) == "file:////nas/runs/a%20b.db"
    assert sqlite_address(PureWindowsPath(r"C:\runs\a.db")) == "file:///C:/runs/a.db"
    # POSIX too allows a path to start with two slashes.
    Store(f"/{tmp_path}/µ?#%.db", ["x"], ["y"]).add({"x": 1}, "told")
    assert len(Store(tmp_path / "µ?#%.db", ["x"], ["y"]).rows()) == 1
