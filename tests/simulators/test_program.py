import pickle
import subprocess
import sys
import time

import psutil
import pytest

from botorch_rbi.simulators.outcome import Accident
from botorch_rbi.simulators.program import Program, ProgramFailed


def script(tmp_path, body, *arguments, **options):
    (tmp_path / "solver.sh").write_text(body)
    return Program(["sh", "solver.sh", *arguments], directory=tmp_path, **options)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_placeholders_carry_every_digit_and_integers_stay_integers(tmp_path):
    program = script(tmp_path, 'printf \'{"x": %s, "n": "%s"}\' $1 $2', "{x}", "{n}")
    assert program(x=0.1 + 0.2, n=3) == {"x": 0.1 + 0.2, "n": "3"}


def test_a_template_is_filled_in_and_its_other_braces_stay(tmp_path):
    text = b'\xef\xbb\xbf{"a": {x}, "b": {x:6.2f}, "c": "${x} {y}"}\r\n# \xb0C\r\n'
    (tmp_path / "deck.json.template").write_bytes(text)
    script(tmp_path, "echo 1", template="deck.json.template").call({"x": 1.5}, "first")
    filled = (tmp_path / "calls/first/deck.json").read_bytes()
    assert filled == b'{"a": 1.5, "b":   1.50, "c": "${x} {y}"}\r\n# \xb0C\r\n'


def test_a_program_without_placeholders_reads_the_inputs_file(tmp_path):
    program = Program(["cat", "inputs.json"], directory=tmp_path)
    program.check(["self", "x"])
    assert program(self=1.0, x=2.0) == {"self": 1.0, "x": 2.0}


def test_arguments_reach_the_program_as_text_and_never_a_shell(tmp_path):
    words = ["$(touch hacked); *", "{a b;c}"]
    script(tmp_path, 'printf "%s\\n" "$@"', *words).call({"a b;c": 2.0}, "first")
    assert (tmp_path / "calls/first/stdout.log").read_text() == "$(touch hacked); *\n2.0\n"
    assert not list(tmp_path.rglob("hacked"))


@pytest.mark.parametrize(
    ("printed", "result"),
    [
        ("step 1\n 1.5D+03 \n\n", 1500.0),
        ('{"step": 1}\n{"y": 2}\n', {"y": 2}),
        ('[log] done\n{\n "y": 2,\n "parts": [\n  {"y": 3}\n ]\n}', {"y": 2, "parts": [{"y": 3}]}),
        ("[\n1,\n2\n]", [1, 2]),
    ],
)
def test_the_result_is_what_the_output_ends_with(tmp_path, printed, result):
    (tmp_path / "printed").write_text(printed)
    assert script(tmp_path, 'cat "$1"', "{here}/printed")() == result


def test_the_result_may_come_in_a_file(tmp_path):
    assert script(tmp_path, "echo 1; echo 2 > result.txt", output="result.txt")() == 2
    with pytest.raises(ProgramFailed, match="did not write"):
        script(tmp_path, "echo 1", output="result.txt")()


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("echo 1; echo no mesh >&2; exit 3", ProgramFailed, "exit code 3: no mesh"),
        ("kill -FPE $$", ProgramFailed, "signal 8"),
        ("echo 1; echo diverged", ProgramFailed, "not 'diverged'"),
        ("exit 75", Accident, "exit code 75"),
        ("kill -TERM $$", Accident, "signal 15"),
        ("sh -c 'kill -KILL $$'; exit $?", Accident, "exit code 137"),
    ],
)
def test_failures_and_accidents_are_told_apart(tmp_path, body, kind, cause):
    with pytest.raises(kind, match=cause):
        script(tmp_path, body)()


def test_a_call_that_is_killed_every_time_becomes_a_failure(tmp_path):
    program = script(tmp_path, "kill -KILL $$")
    for kind in (Accident, Accident, ProgramFailed):
        with pytest.raises(kind, match="signal 9"):
            program.call({}, "out-of-memory")


def test_a_program_that_cannot_start_is_an_accident(tmp_path):
    with pytest.raises(Accident, match="no-such-solver"):
        Program(["no-such-solver"], directory=tmp_path)()


def test_a_timeout_ends_children_orphans_and_those_that_left_the_group(tmp_path):
    leave = f"{sys.executable} -S -c 'import os, time; os.setsid(); time.sleep(60)'"
    body = f"""
        (trap '' TERM; sleep 60) & echo $! >> pids
        (sleep 60 & echo $! >> pids)
        {leave} & echo $! >> pids
        wait"""
    with pytest.raises(ProgramFailed, match="timeout of 1 s"):
        script(tmp_path, body, timeout=1).call({}, "slow")
    pids = (tmp_path / "calls/slow/pids").read_text().split()
    assert len(pids) == 3
    wait_for(lambda: all(map(is_gone, pids)))


def test_a_retry_gets_a_clean_folder_and_the_earlier_logs_are_kept(tmp_path):
    program = script(tmp_path, "[ -e ../seen ] && echo 1 && exit; touch ../seen junk; exit 75")
    with pytest.raises(Accident):
        program.call({}, "a")
    assert program.call({}, "a") == 1
    assert [path.parent.name for path in tmp_path.rglob("junk")] == ["a-attempt-1"]


def test_a_call_outlives_its_driver_and_is_collected_without_a_second_run(tmp_path):
    body = "echo >> ../starts; while [ ! -e ../go ]; do sleep 0.02; done; echo 7"
    program = script(tmp_path, body, timeout=30)
    code = f"import pickle; pickle.loads({pickle.dumps(program)!r}).call(dict(), 'a')"
    with subprocess.Popen([sys.executable, "-c", code]) as driver:
        wait_for((tmp_path / "calls/starts").exists)
        driver.kill()
    with subprocess.Popen(["sh", "-c", "sleep 0.3; touch go"], cwd=tmp_path / "calls"):
        assert program.call({}, "a") == 7
    assert program.call({}, "a") == 7
    assert (tmp_path / "calls/starts").read_text() == "\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"command": "solver --fast"}, "`command` must be a list"),
        ({"command": ["no-such-solver"]}, "not an executable"),
        ({"command": ["echo", "{x}", "{why}"]}, r"no placeholder \{y\}"),
        ({"command": ["echo", "{x}", "{y:wide}"]}, "bad placeholder"),
        ({"command": ["echo"], "timeout": 0}, "`timeout`"),
        ({"command": ["echo"], "template": "absent"}, "`template`"),
        ({"command": ["echo"], "output": "../shared.txt"}, "`output`"),
    ],
)
def test_a_program_that_cannot_work_is_refused_before_any_call(tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        Program(**options, directory=tmp_path).check(["x", "y"])


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [({"gain": "(a"}, "no regular"), ({"gain": "a"}, "one group"), ({"gains": "(a)"}, "is 'gain'")],
)
def test_a_bad_pattern_is_refused_before_any_call(patterns, cause):
    with pytest.raises(ValueError, match=cause):
        Program(["echo"], patterns=patterns).check(["x"], ["gain"])


def test_a_changed_command_script_or_template_is_run_anew(tmp_path):
    (tmp_path / "deck").write_text("4")
    assert script(tmp_path, "echo $1", "1").call({}, "a") == 1
    assert script(tmp_path, "echo $1", "2").call({}, "a") == 2
    assert script(tmp_path, "echo 3", "2").call({}, "a") == 3
    assert script(tmp_path, "cat deck", template="deck").call({}, "a") == 4
    (tmp_path / "deck").write_text("5")
    assert script(tmp_path, "cat deck", template="deck").call({}, "a") == 5


def test_a_call_is_collected_after_its_directory_has_moved(tmp_path):
    (first := tmp_path / "first").mkdir()
    pid = script(first, "echo $$").call({}, "a")
    assert script(first.rename(tmp_path / "second"), "echo $$").call({}, "a") == pid


def test_a_call_that_version_0_1_left_is_collected_if_its_command_is_the_same(tmp_path):
    pid = script(tmp_path, "echo $$").call({}, "a")
    (tmp_path / "calls/a/start.json").unlink()
    assert script(tmp_path, "echo $$").call({}, "a") == pid
    assert script(tmp_path, "echo $$", "--changed").call({}, "a") != pid


def test_a_timeout_does_not_stand_once_it_is_raised(tmp_path):
    with pytest.raises(ProgramFailed, match="timeout"):
        script(tmp_path, "sleep 0.4; echo 1", timeout=0.05).call({}, "a")
    assert script(tmp_path, "sleep 0.4; echo 1", timeout=30).call({}, "a") == 1


@pytest.mark.parametrize("dead", [["supervisor"], ["driver", "supervisor"], ["driver"]])
def test_a_call_never_runs_beside_what_is_left_of_an_earlier_one(tmp_path, dead):
    first = "sleep 60 & echo $PPID $$ $! > ../ids.part; mv ../ids.part ../ids; wait"
    body = f"if [ -e ../ids ]; then echo 7; else {first}; fi"
    program, ids = script(tmp_path, body), tmp_path / "calls/ids"
    code = f"import pickle; pickle.loads({pickle.dumps(program)!r}).call(dict(), 'a')"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as driver:
        wait_for(lambda: ids.exists() and (tmp_path / "calls/a/start.json").exists())
        supervisor, *orphans = ids.read_text().split()
        for name in dead:
            psutil.Process({"driver": driver.pid, "supervisor": int(supervisor)}[name]).kill()
    if "supervisor" not in dead:
        program = script(tmp_path, body, "--changed")
    assert program.call({}, "a") == 7
    assert all(map(is_gone, orphans))


def test_an_error_of_slurm_is_an_accident(tmp_path):
    with pytest.raises(Accident, match="Unable to allocate"):
        script(tmp_path, "echo Unable to allocate >&2; exit ${SLURM_EXIT_ERROR:-1}")()


@pytest.mark.parametrize(
    ("waits", "starts"),
    [
        ("job 12 queued and waiting for resources", "job 12 has been allocated resources"),
        ("Job 12 step creation temporarily disabled, retrying", "Step created for job 12"),
    ],
)
def test_only_the_time_after_slurms_queue_counts_for_the_timeout(tmp_path, waits, starts):
    body = f"echo srun: {waits} >&2; sleep 1; echo srun: {starts} >&2; sleep $1; echo 1"
    assert script(tmp_path, body, "0", timeout=0.7)() == 1
    with pytest.raises(ProgramFailed, match="timeout"):
        script(tmp_path, body, "60", timeout=0.7)()
