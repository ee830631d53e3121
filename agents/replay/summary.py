"""The readable report of `brakeline replay`."""

from collections import Counter, defaultdict

from msgspec import Struct

from agents.replay.engine import Replayed
from agents.replay.runs import Run
from ledger.money import in_words

_LISTED_RUNS = 20


class Totals(Struct):
    runs: int = 0
    refused: int = 0
    steps: int = 0
    calls_saved: int = 0
    cost_nanos: int = 0
    nanos_saved: int = 0

    def add(self, result: Replayed) -> None:
        self.runs += 1
        self.refused += result.first_refusal is not None
        self.steps += result.steps
        self.calls_saved += result.calls_saved
        self.cost_nanos += result.cost_nanos
        self.nanos_saved += result.nanos_saved


class Summary:
    def __init__(self) -> None:
        self.all = Totals()
        self._labelled: defaultdict[str, defaultdict[str, Totals]] = defaultdict(lambda: defaultdict(Totals))
        self._overall: defaultdict[str, Totals] = defaultdict(Totals)
        self._rules: Counter[str] = Counter()
        self._listed: list[str] = []

    def add(self, run: Run, result: Replayed) -> None:
        self.all.add(result)
        if (label := (run.label or "").strip().lower()) in ("healthy", "runaway"):
            self._overall[label].add(result)
            if run.source:
                self._labelled[printable(run.source)][label].add(result)
        if result.first_refusal is None:
            return
        self._rules[f"{result.layer} {result.rule}"] += 1
        if len(self._listed) < _LISTED_RUNS:
            where = f"{result.verdict} at step {result.first_refusal + 1:,} of {result.steps:,}"
            self._listed.append(f"  {printable(str(run.id))}: {where}\n    {printable(result.message or '')}")

    def text(self, policy_name: str) -> str:
        totals = self.all
        lines = [
            f"Replayed {_count(totals.runs, 'run')} with {_count(totals.steps, 'step')} under {policy_name}.",
            f"Runs refused: {_share(totals.refused, totals.runs)}",
            f"Calls saved:  {_share(totals.calls_saved, totals.steps)}",
        ]
        if totals.cost_nanos:
            lines.append(f"Money saved:  {in_words(totals.nanos_saved)} of {in_words(totals.cost_nanos)}")
        if self._listed:
            lines += ["", "Refused runs", *self._listed]
            if more := totals.refused - len(self._listed):
                lines.append(f"  and {more:,} more; --json lists every run")
            lines += ["", "First refusals by rule"]
            lines += [f"  {count:>6,}  {rule}" for rule, count in self._rules.most_common()]
        if self._overall:
            lines += ["", *self._rates()]
        return "\n".join(lines)

    def _rates(self) -> list[str]:
        rows = [("Source", "Healthy interrupted", "Runaways caught", "Runaways' calls saved")]
        sources = sorted(self._labelled.items()) if len(self._labelled) > 1 else []
        for source, labels in (*sources, ("All", self._overall)):
            healthy, runaway = labels["healthy"], labels["runaway"]
            shares = (
                (healthy.refused, healthy.runs),
                (runaway.refused, runaway.runs),
                (runaway.calls_saved, runaway.steps),
            )
            rows.append((source, _share(*shares[0]), _share(*shares[1]), _share(*shares[2])))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Ids and tool names come from a file, and must not steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "-"
