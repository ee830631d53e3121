from importlib import import_module

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        # Shared tasks bind to the default Celery app, which must be ours before any of them is sent.
        import_module("console.celery")
