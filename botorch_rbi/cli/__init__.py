"""The command `botorch-rbi`.

Each module of this package adds its commands with `register(subparsers)`. It imports torch and
scipy only inside a handler, so that `--help` and `status` answer at once.
"""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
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


def one_line(text: str) -> str:
    """`text` without line breaks, or codes that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
