import os

import torch
from hypothesis import settings

# Tests run side by side, and so do the programs that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SLOW = (
    "tests/benchmarks/",
    "tests/calibration/test_automatic.py",
    "tests/calibration/test_trust.py",
    "tests/estimate/test_small_sets.py",
    "tests/study/test_aims.py",
    "tests/study/test_honesty.py",
    "tests/study/test_learning.py",
    "tests/test_devices.py",
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker("slow")
