"""age out old payloads and steps now, at full speed"""

from typing import Any

from agents.retention import ageing
from ledger import clock
from ledger.commands import PlainCommand


class Command(PlainCommand):
    help = __doc__

    def handle(self, **options: Any) -> None:
        payloads, steps = ageing.age_out_all(clock.now_ms())
        self.stdout.write(f"Steps that lost their arguments and results: {payloads:,}. Steps deleted: {steps:,}.")
