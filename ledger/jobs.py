"""Long jobs, done a batch at a time by tasks that run again and again."""

import time
from collections.abc import Iterable

from ledger.locks import only_one

_RUN_S = 8
_MAX_REST_S = 1


def work_off(job: str, batches: Iterable[object], *, rest: float) -> None:
    """Advances `batches` for some seconds, unless another worker has the job.

    After each batch it rests `rest` times as long as that took, which leaves the time to the gate.
    """
    with only_one(job) as mine:
        began = rested = time.monotonic()
        for _ in batches if mine else ():
            time.sleep(min(_MAX_REST_S, rest * (time.monotonic() - rested)))
            if (rested := time.monotonic()) > began + _RUN_S:
                break
