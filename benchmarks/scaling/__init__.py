"""Every public function and command, at the usual size and at ten times that.

Each module has functions of the scale, 1 or 10, that give `Jobs`. Only the jobs are measured.
"""

from collections.abc import Callable
from typing import Any

Jobs = dict[str, Callable[[], Any]]
