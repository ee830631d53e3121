"""A real Celery worker and beat in threads of the web process, for running without Redis."""

from threading import Thread
from typing import Any

from celery.worker import state

from console.celery import WORKER_OPTIONS, app, beat_service

WORKER_THREADS = 8


class EmbeddedCelery:
    def __init__(self) -> None:
        worker: Any = app.WorkController(**WORKER_OPTIONS, concurrency=WORKER_THREADS)
        self._pool = worker.pool
        self._beat = beat_service()
        Thread(target=worker.start, name="celery-worker", daemon=True).start()
        Thread(target=self._beat.start, name="celery-beat", daemon=True).start()

    def stop(self) -> None:
        """Lets running tasks end. Queued ones are dropped, since the database says what is left to do."""
        self._beat.stop(wait=True)
        state.should_stop = 0  # type: ignore[assignment]
        self._pool.stop()
