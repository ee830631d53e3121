"""Background jobs: one worker at a time has each, and long ones are done a batch at a time."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ledger.bulk import POSTGRESQL, run
from ledger.locks import advisory_key

_RUN_S = 8
_MAX_REST_S = 1
_SILENCE = "set_config('idle_session_timeout', %s, false), set_config('idle_in_transaction_session_timeout', %s, false)"

_jobs: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


@contextmanager
def only_one(job: str, silence_s: int = 30) -> Iterator[bool]:
    """Yield True to one caller at a time across all processes, and False at once to the rest.

    A process that says nothing to PostgreSQL for `silence_s` is taken to have frozen, and loses the job.
    """
    if POSTGRESQL:
        take = f"SELECT {_SILENCE} WHERE pg_try_advisory_lock(%s::bigint)"
        mine = bool(run(take, [f"{silence_s}s", f"{silence_s}s", advisory_key(job)]))
    else:
        mine = _jobs[job].acquire(blocking=False)
    try:
        yield mine
    finally:
        if mine and POSTGRESQL:
            run(f"SELECT {_SILENCE}, pg_advisory_unlock(%s::bigint)", [None, None, advisory_key(job)])
        elif mine:
            _jobs[job].release()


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
