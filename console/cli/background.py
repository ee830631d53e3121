"""`brakeline worker` and `brakeline beat`."""

import signal
from importlib import import_module
from types import ModuleType

from django.conf import settings

from console.cli.startup import check_shared_settings, prepare
from ledger.errors import Refused


def _celery() -> ModuleType:
    if settings.EMBEDDED:
        raise Refused(
            "Without Redis, `brakeline serve` runs the worker and beat itself. "
            "To run them apart, set BRAKELINE_DATABASE_URL and BRAKELINE_REDIS_URL."
        )
    prepare()
    check_shared_settings()
    return import_module("console.celery")


def worker(threads: int) -> None:
    celery = _celery()
    celery.app.Worker(**celery.WORKER_OPTIONS, concurrency=threads, quiet=True).start()


def beat() -> None:
    service = _celery().beat_service()
    signal.signal(signal.SIGTERM, lambda *_: service.stop())
    service.start()
