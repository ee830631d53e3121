import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from agents.watch.models import History, Sample
from ledger.jobs import only_one

PATROL = "watch: patrol"
SURVEY = "watch: survey"


@contextmanager
def backdating() -> Iterator[None]:
    """Hold the rules that read the clock, to which steps written in the past would look like silence and surges."""
    with ExitStack() as held:
        for job in (PATROL, SURVEY):
            while not held.enter_context(only_one(job)):
                time.sleep(0.1)
        yield
        Sample.objects.all().delete()
        History.objects.all().delete()
