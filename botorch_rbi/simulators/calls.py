"""Calls of a simulator in flight: failures become outcomes, and accidents are retried."""

import inspect
import pickle
import queue
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing.reduction import ForkingPickler
from subprocess import CalledProcessError
from typing import Any, Self

from botorch_rbi.simulators.outcome import (
    TEMPORARY_FAILURE,
    Accident,
    Outcome,
    SimulatorError,
    outcome_of,
)
from botorch_rbi.simulators.program import Program, ProgramFailed

Simulator = Callable[..., Any]

# The pause before a retry doubles from the first of these to the second, in seconds.
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 300.0
RETRIES = 5
# What pickle raises for a function that it cannot send, or that a worker cannot find.
_UNSENDABLE = (pickle.PickleError, AttributeError, TypeError, ImportError)


def check_simulator(
    simulator: Simulator, argument_names: Sequence[str], output_names: Sequence[str] = ()
) -> None:
    """Refuses a simulator that some of its arguments, inputs or constants, would not reach."""
    if isinstance(simulator, Program):
        simulator.check(argument_names, output_names)
    try:
        signature = inspect.signature(simulator, follow_wrapped=False)
    except (TypeError, ValueError):
        return  # Compiled functions have none.
    try:
        signature.bind(**dict.fromkeys(argument_names))
    except TypeError as error:
        raise TypeError(
            f"`simulator` must take one point by the names {list(argument_names)}: {error}."
        ) from None


def attempt(
    simulator: Simulator, inputs: Mapping[str, float], output_names: Sequence[str], name: str
) -> Outcome:
    """Makes one call, on a worker. Only an accident or an interrupt comes out as an exception."""
    try:
        if isinstance(simulator, Program):
            return outcome_of(simulator.call(inputs, name, output_names), output_names)
        return outcome_of(simulator(**inputs), output_names)
    except Accident:
        raise
    except ProgramFailed as error:
        return Outcome(failure=str(error))
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}"
        if _exit_code(error) == TEMPORARY_FAILURE:
            raise Accident(reason) from None
        return Outcome(failure=reason, traceback=traceback.format_exc())


def _attempt_on_worker(_unique: str, simulator: Simulator | bytes, *arguments: Any) -> Outcome:
    """`attempt`. Dask would answer a retry from its cache, but for the argument `_unique`."""
    if isinstance(simulator, bytes):
        return attempt(pickle.loads(simulator), *arguments)
    return attempt(simulator, *arguments)


@dataclass
class _Call:
    name: str
    inputs: Mapping[str, float]
    future: Future[Outcome] | None = None
    accidents: int = 0
    retry_at: float | None = None


class Calls:
    """Keeps calls of a simulator in flight, and hands back their outcomes as they finish.

    Leaving it as a context manager cancels the calls that have not started. After Ctrl-C it also
    ends running programs.

    Args:
        simulator: Takes one point by name, and returns a number or a mapping.
        output_names: The outputs without which a call has failed.
        executor: Where calls run. Without one they run in the caller's thread, or in threads of
            their own if `workers` exceeds 1.
        workers: How many calls to keep in flight; by default the size of a thread or process
            pool, and otherwise 1.
        retries: How often a call is tried again after an accident. It is not given up while any
            other call has tries left, since that call may hold the licence that it waits for.
        record: Called with a call's name and outcome the moment that it finishes, in any thread,
            even if nobody waits for it any longer. What it raises comes out of `next_finished`.
    """

    def __init__(
        self,
        simulator: Simulator,
        output_names: Sequence[str],
        executor: Executor | None = None,
        workers: int | None = None,
        retries: int = RETRIES,
        record: Callable[[str, Outcome], None] | None = None,
    ) -> None:
        if not callable(simulator):
            raise TypeError(f"`simulator` must be a function or a Program, not {simulator!r}.")
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(
                f"`executor` must be a concurrent.futures.Executor, not {executor!r}. "
                "A Dask client gives one with `get_executor()`."
            )
        self.workers: int = workers or getattr(executor, "_max_workers", 1)
        self._simulator, self._output_names = simulator, tuple(output_names)
        self._executor = executor or _OwnExecutor(threaded=self.workers > 1)
        self._retries, self._record = retries, record
        self._calls: dict[str, _Call] = {}
        self._reports: queue.SimpleQueue[Callable[[], tuple[str, Outcome] | None]]
        self._reports = queue.SimpleQueue()

    def __len__(self) -> int:
        return len(self._calls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        for call in self._calls.values():
            if call.future is not None:
                call.future.cancel()
            if isinstance(error, KeyboardInterrupt) and isinstance(self._simulator, Program):
                self._simulator.stop(call.name)

    def submit(self, name: str, inputs: Mapping[str, float]) -> None:
        """Starts a call. A program keeps it in the folder `name`, and finds it there again."""
        self._calls[name] = _Call(name, inputs)
        self._start(self._calls[name])

    def next_finished(self) -> tuple[str, Outcome]:
        """Waits for any call to finish, and returns its name and outcome.

        Raises:
            SimulatorError: The executor is broken, or accidents have used up the retries.
        """
        while self._calls:
            for call in self._calls.values():
                if call.retry_at is not None and call.retry_at <= time.monotonic():
                    self._start(call)
            try:
                report = self._reports.get(timeout=0.1)
            except queue.Empty:
                continue
            if finished := report():
                del self._calls[finished[0]]
                return finished
        raise LookupError("No call is in flight.")

    def _start(self, call: _Call) -> None:
        call.retry_at = None
        simulator: Simulator | bytes = self._simulator
        try:
            if isinstance(self._executor, ProcessPoolExecutor):
                # A pool's worker dies of a function that it cannot import, unless we unpack it.
                simulator = bytes(ForkingPickler.dumps(simulator))
            arguments = (uuid.uuid4().hex, simulator, call.inputs, self._output_names, call.name)
            call.future = self._executor.submit(_attempt_on_worker, *arguments)
        except BrokenExecutor as error:
            raise _dead_worker(call) from error
        except _UNSENDABLE as error:
            raise _not_sent(error) from error
        except Exception as error:
            raise SimulatorError(f"`executor` takes no more calls: {error}") from error
        call.future.add_done_callback(partial(self._report, call))

    def _report(self, call: _Call, future: Future[Outcome]) -> None:
        """Runs in a worker's thread, and leaves the waiting thread what it has to do."""
        try:
            outcome = future.result()
        except BaseException as error:
            self._reports.put(partial(self._retry, call, error))
            return
        try:
            if self._record:
                self._record(call.name, outcome)
        except Exception as error:
            self._reports.put(partial(_raise, error))
        else:
            self._reports.put(lambda: (call.name, outcome))

    def _retry(self, call: _Call, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if isinstance(error, BrokenExecutor):
            raise _dead_worker(call) from error
        if isinstance(error, _UNSENDABLE):
            raise _not_sent(error) from error
        call.accidents += 1
        if all(other.accidents > self._retries for other in self._calls.values()):
            raise SimulatorError(
                f"The call {call.name} was given up after {call.accidents} accidents. "
                f"The last one: {str(error) or type(error).__name__}."
            ) from error
        pause = min(FIRST_PAUSE * 2 ** min(call.accidents - 1, 20), LONGEST_PAUSE)
        call.retry_at = time.monotonic() + pause


class _OwnExecutor(Executor):
    """Runs a call at once, or in a thread that, unlike a pool's, cannot hold up Python's exit."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                result = fn(*args, **kwargs)
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)

        if self._threaded:
            threading.Thread(target=work, daemon=True).start()
        else:
            work()
        return future


def _exit_code(error: BaseException) -> object:
    if isinstance(error, CalledProcessError):
        return error.returncode
    return error.code if isinstance(error, SystemExit) else None


def _dead_worker(call: _Call) -> SimulatorError:
    return SimulatorError(
        f"A worker died, and the executor can no longer run the call {call.name} or any other. "
        "Make a new executor. If no call ever started, the script may lack the guard "
        '`if __name__ == "__main__":`.'
    )


def _not_sent(error: BaseException) -> SimulatorError:
    return SimulatorError(
        f"`simulator` could not be sent to a worker ({error}). Define it at the top level of a "
        "module that the workers can import, not in a notebook or under `if __name__ == ...`."
    )


def _raise(error: Exception) -> None:
    raise error
