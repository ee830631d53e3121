from types import SimpleNamespace

import pytest
from django.core.cache import cache

from console import celery

TASK = "tests.tick"


@pytest.fixture
def beat(monkeypatch):
    """A scheduler of one task that is always due, with no worker."""
    monkeypatch.setattr(celery, "schedule", lambda: {TASK: 0.0})
    cache.clear()
    yield celery.CoalescingScheduler(celery.app)
    waiting()


def waiting():
    with celery.app.connection_for_write() as connection:
        return connection.default_channel.queue_purge(celery.QUEUE)


def test_a_task_is_not_sent_again_until_its_last_run_has_ended(beat, transactional_db):
    for _ in range(50):
        beat.tick()
    assert waiting() == 1
    finished = SimpleNamespace(name=TASK, request=SimpleNamespace(is_eager=False))
    celery.signals.task_postrun.send(sender=None, task=finished)
    beat.tick()
    assert waiting() == 1


def test_the_queue_stays_bounded_while_no_worker_runs(beat):
    for _ in range(3 * celery.MAX_BACKLOG):
        cache.clear()
        beat.tick()
    assert waiting() == celery.MAX_BACKLOG


def test_every_scheduled_task_exists():
    scheduled = celery.schedule()
    assert scheduled
    assert scheduled.keys() <= celery.app.tasks.keys()
