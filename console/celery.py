"""The Celery app. Each app's tasks.py may have a SCHEDULE, which maps task names to seconds between runs."""

import logging
import time
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from celery import Celery, signals
from celery.beat import Scheduler, Service
from django.conf import settings
from django.core.cache import cache
from django.db import close_old_connections, connection

from console.environment import pulse_file

logger = logging.getLogger(__name__)

QUEUE = "brakeline"
# How long a periodic task that was sent and never finished, as when its worker is killed, blocks its next run.
LEASE_S = 10
MAX_BACKLOG = 100
RETRY_S = 1.0
MAX_SLEEP_S = 0.5
WORKER_OPTIONS: dict[str, Any] = {
    "pool_cls": "threads",
    "without_heartbeat": True,
    "without_mingle": True,
    "without_gossip": True,
}

TASK_MODULES = [module for name in settings.BRAKELINE_APPS if find_spec(module := f"{name}.tasks")]

# Celery's Django fix-up puts the working directory first on the path, where a user's `agents` folder would win.
app = Celery("brakeline", fixups=[], include=TASK_MODULES)
app.set_default()
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost/",
    broker_transport_options={"polling_interval": 0.02} if settings.EMBEDDED else {"socket_connect_timeout": 2},
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=QUEUE,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    # With a limit, a thread pool's worker fetches the next message only after a pause of a second or two.
    worker_prefetch_multiplier=0,
)


def schedule() -> dict[str, float]:
    return {
        task: seconds
        for module in TASK_MODULES
        for task, seconds in getattr(import_module(module), "SCHEDULE", {}).items()
    }


def _lease_key(task: str) -> str:
    return f"beat:{task}"


class CoalescingScheduler(Scheduler):
    """Sends a periodic task only when its last run has ended, so that none piles up behind slow or absent workers.

    Every task is due at start, and time is monotonic: neither restarts nor a clock that steps back starve one.
    """

    def setup_schedule(self) -> None:
        self.intervals_s = schedule()
        self.due_at = dict.fromkeys(self.intervals_s, 0.0)

    def tick(self, *args: Any, **kwargs: Any) -> float:
        try:
            for task, due_at in self.due_at.items():
                if due_at <= (now := time.monotonic()):
                    interval_s = self.intervals_s[task]
                    self.due_at[task] = now + (interval_s if self.send_once(task) else min(interval_s, RETRY_S))
        except Exception as error:
            logger.warning("Cannot queue periodic work, trying again: %s", error)
            return RETRY_S
        return min([MAX_SLEEP_S, *(max(0.0, at - time.monotonic()) for at in self.due_at.values())])

    def send_once(self, task: str) -> bool:
        _pulse("beat")
        if not cache.add(_lease_key(task), 1, LEASE_S):
            return False
        with self.app.producer_or_acquire() as producer:
            producer.connection.ensure_connection(max_retries=0)
            if producer.channel.queue_declare(QUEUE).message_count >= MAX_BACKLOG:
                return False
            self.app.send_task(task, producer=producer)
        return True


def beat_service() -> Service:
    return Service(app, scheduler_cls=CoalescingScheduler)


def _pulse(process: str) -> None:
    if not settings.EMBEDDED:
        with suppress(OSError):
            pulse_file(settings.DATA_DIR, process).touch()


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


@signals.task_postrun.connect
def _tidy_after_task(task: Any, **_: Any) -> None:
    # Imported here because it would add a fifth to the start of every command.
    from redis import RedisError

    if not task.request.is_eager:
        # Opening SQLite costs more than most tasks do, and nothing can break its connection.
        if connection.vendor != "sqlite":
            close_old_connections()
        _pulse("worker")
        with suppress(RedisError):
            cache.delete(_lease_key(task.name))
