"""`brakeline worker` and `brakeline beat`."""

import signal
from pkgutil import resolve_name
from typing import Any

from celery.beat import Service
from django.conf import settings

from console.cli.startup import prepare
from ledger.errors import Refused


def _celery_app() -> Any:
    if settings.EMBEDDED:
        raise Refused(
            "Without Redis, `brakeline serve` runs the worker and beat itself. "
            "To run them apart, set BRAKELINE_DATABASE_URL and BRAKELINE_REDIS_URL."
        )
    prepare()
    return resolve_name("console.celery:app")


def worker(threads: int) -> None:
    app = _celery_app()
    app.Worker(**resolve_name("console.celery:WORKER_OPTIONS"), concurrency=threads, quiet=True).start()


def beat() -> None:
    service = Service(_celery_app())
    signal.signal(signal.SIGTERM, lambda *_: service.stop())
    service.start()
