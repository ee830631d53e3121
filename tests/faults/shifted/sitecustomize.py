"""On a process's PYTHONPATH, shifts its wall clock by the seconds in the file that CLOCK_SHIFT_FILE names."""

import mmap
import os
import time
from pathlib import Path

with Path(os.environ["CLOCK_SHIFT_FILE"]).open("rb") as file:
    _shift = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
_real_ns = time.time_ns

time.time_ns = lambda: _real_ns() + int.from_bytes(_shift[:], signed=True) * 10**9
time.time = lambda: time.time_ns() / 1e9
