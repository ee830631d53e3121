from django.apps import AppConfig
from django.db.backends.signals import connection_created


class LedgerConfig(AppConfig):
    name = "ledger"

    def ready(self) -> None:
        from ledger.turnstile import install_turnstile

        connection_created.connect(install_turnstile)
