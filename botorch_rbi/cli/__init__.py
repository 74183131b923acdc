"""The command `botorch-rbi`.

Each module of this package adds its commands with `register(subparsers)`. It imports torch and
scipy only inside a handler, so that `--help` and `status` answer at once.
"""

import argparse
import codecs
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

_IN_ASCII = str.maketrans({"≥": ">=", "≤": "<=", "≈": "~", "−": "-", "α": "alpha", "β": "beta"})


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    codecs.register_error("spell_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell_out")
    parser = argparse.ArgumentParser(
        prog="botorch-rbi",
        description="Find the designs that are reliable, with few calls of an expensive simulator.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(__path__):
        if not module.ispkg and not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}").register(subparsers)
    arguments = parser.parse_args(argv)
    try:
        with _remarks():
            status = arguments.handler(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", *getattr(interrupt, "__notes__", []), file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Whoever read the output has stopped, as `head` does. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, RuntimeError) as error:
        print(f"botorch-rbi: {one_line(str(error))}", file=sys.stderr)
        return 1
    return status or 0


@contextmanager
def _remarks() -> Iterator[None]:
    """Prints each warning once, as one line."""
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if (line := one_line(str(message))) not in said:
            said.add(line)
            print(f"botorch-rbi: note: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning, module="botorch_rbi")
        warnings.showwarning = say
        yield


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """Stands in for what the output's encoding lacks, as that of Windows lacks ≥."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def one_line(text: str) -> str:
    """`text` without line breaks, or codes that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
