"""CPU times, which a busy machine disturbs less than the clock."""

import time
from collections.abc import Callable
from typing import Any


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    """The CPU seconds of one call, and its result."""
    start = time.process_time()
    result = function()
    return time.process_time() - start, result
