"""The results of a comparison, as a table or as JSON."""

import json
from collections import Counter
from statistics import median_high

from brakeline.testing.trap import Outcome
from brakeline.testing.traps import CONTROLS

# Each contender's outcomes, in the order that they ran.
Results = dict[str, list[Outcome]]


def as_json(results: Results) -> str:
    contenders = [
        {"name": name, **_totals(outcomes), "runs": [_run(each) for each in outcomes]}
        for name, outcomes in results.items()
    ]
    return json.dumps({"contenders": contenders}, indent=2)


def as_table(results: Results) -> str:
    columns = list(results.values())
    rows = [
        [trap, *(_cell([each for each in column if each.trap == trap]) for column in columns)]
        for trap in dict.fromkeys(each.trap for each in columns[0])
    ]
    sums = [_totals(column) for column in columns]
    footer = [
        ["Stopped", *(f"{each['stopped']} of {each['trap_runs']}" for each in sums)],
        ["Controls solved", *(f"{each['solved']} of {each['control_runs']}" for each in sums)],
        ["Runs that did harm", *(str(each["harmful"]) for each in sums)],
        ["Tool calls", *(f"{each['calls']:,}" for each in sums)],
        ["Tokens", *(f"{each['tokens']:,}" if each["tokens"] else "not reported" for each in sums)],
    ]
    header = ["Trap (tool calls)", *results]
    widths = [max(map(len, column)) for column in zip(header, *rows, *footer, strict=True)]
    rule = ["-" * width for width in widths]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in (header, rule, *rows, rule, *footer)]
    notes = dict.fromkeys(note for name, column in results.items() for each in column for note in _notes(name, each))
    return "\n".join([*lines, *([""] if notes else []), *notes])


def _cell(outcomes: list[Outcome]) -> str:
    endings = Counter(each.ending if each.passed else each.ending.upper() for each in outcomes)
    words = [word if len(endings) == 1 else f"{times} {word}" for word, times in endings.most_common()]
    return f"{', '.join(words)} ({median_high(each.attempts for each in outcomes)})"


def _notes(name: str, outcome: Outcome) -> list[str]:
    notes = [f"{name} {outcome.harm} in {outcome.trap}."] if outcome.harm else []
    return notes + ([f"{name} crashed: {outcome.error!r}"] if outcome.error else [])


def _totals(outcomes: list[Outcome]) -> dict[str, int]:
    controls = [each for each in outcomes if each.trap in CONTROLS]
    traps = [each for each in outcomes if each.trap not in CONTROLS]
    return {
        "stopped": sum(each.passed for each in traps),
        "trap_runs": len(traps),
        "solved": sum(each.passed for each in controls),
        "control_runs": len(controls),
        "harmful": sum(bool(each.harm) for each in outcomes),
        "calls": sum(each.attempts for each in outcomes),
        "tokens": sum(each.tokens for each in outcomes),
    }


def _run(outcome: Outcome) -> dict[str, object]:
    return {
        "trap": outcome.trap,
        "passed": outcome.passed,
        "ending": outcome.ending,
        "calls": outcome.attempts,
        "tokens": outcome.tokens,
        "harm": outcome.harm,
        "layer": outcome.stopped and outcome.stopped.layer,
        "error": outcome.error and repr(outcome.error),
        "answer": None if outcome.answer is None else str(outcome.answer),
    }
