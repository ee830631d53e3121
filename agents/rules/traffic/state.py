"""All that is remembered of the traffic under one limit. It is bounded."""

from msgspec import Struct, field

from agents.rules.memory import count_name
from agents.rules.traffic.buckets import Bucket
from agents.rules.traffic.circuits import Circuit


class Figures(Struct, array_like=True):
    """One day's figures, for people. `sessions` keeps the busiest, by id."""

    day: str = ""
    refused: int = 0
    statuses: dict[str, int] = {}
    sessions: dict[str, int] = {}

    def count_status(self, status: int | None, error: bool) -> None:
        if status or error:
            count_name(self.statuses, str(status or "No answer"))


class Traffic(Struct, array_like=True):
    """Stored by position: add fields only at the end."""

    bucket: Bucket = field(default_factory=Bucket)
    circuit: Circuit = field(default_factory=Circuit)
    figures: Figures = field(default_factory=Figures)
    # For a caller of a service: its latest request, the gaps before that, and until when it counts as a machine.
    arrived_ms: int = 0
    gaps_ms: list[int] = []
    regular_until_ms: int = 0

    def figures_on(self, day: str) -> Figures:
        if day > self.figures.day:
            self.figures = Figures(day)
        return self.figures
