"""age out old payloads and steps now, at full speed"""

from typing import Any

from django.core.management import BaseCommand

from agents.retention import ageing
from ledger import clock


class Command(BaseCommand):
    help = __doc__
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        payloads, steps = ageing.age_out_all(clock.now_ms())
        self.stdout.write(f"Steps that lost their arguments and results: {payloads:,}. Steps deleted: {steps:,}.")
