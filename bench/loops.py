"""Times the loop detector and replay. Given labelled runs, it also scores L1 beside simpler rules.

python -m bench.loops [FILE...]
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec import msgpack

from agents.replay.engine import replay
from agents.replay.files import Unreadable, read_runs
from agents.replay.runs import Run, RunStep
from agents.rules import loops
from agents.rules.loops.hashing import canonical
from agents.rules.policy import resolve

SAMPLES = 2000
SETTINGS = loops.LoopSettings()
DECODER = msgpack.Decoder(loops.LoopState)


def page(number: int) -> RunStep:
    result = {"results": [{"title": f"Refunds, part {number}"}], "total": 1}
    return RunStep(tool="search_kb", args={"query": "refund policy", "page": number}, result=result, at_ms=number * 900)


def take(state: loops.LoopState, step: RunStep) -> None:
    call = loops.describe_call(step.kind, step.tool, step.args, None, None)
    loops.judge(state, call, step.tool, SETTINGS, step.at_ms)
    loops.started(state, call, step.at_ms)
    loops.observe(state, call, loops.describe_outcome(step.result, None, False, None, None), step.at_ms)


def time_steps(*numbers: int) -> None:
    """The states take turns, so that a busy machine slows them alike."""
    state, stored = loops.LoopState(), {}
    for number in range(max(numbers) + 1):
        if number in numbers:
            stored[number] = msgpack.encode(state)
        take(state, page(number))
    times_ns: dict[int, list[int]] = {number: [] for number in numbers}
    for number in numbers * SAMPLES:
        step = page(number)
        began_ns = time.perf_counter_ns()
        state = DECODER.decode(stored[number])
        take(state, step)
        msgpack.encode(state)
        times_ns[number].append(time.perf_counter_ns() - began_ns)
    medians_us = [sorted(times_ns[number])[SAMPLES // 2] / 1000 for number in numbers]
    for number, median_us in zip(numbers, medians_us, strict=True):
        ratio = median_us / medians_us[0]
        print(f"L1 at step {number:>6,}: {median_us:5.1f} us ({ratio:.2f}x), state of {len(stored[number]):,} bytes")


def time_replay(title: str, runs: list[Run]) -> None:
    policy = resolve({"max_steps": 10**6})
    began = time.process_time()
    results = [replay(run, policy) for run in runs]
    seconds = time.process_time() - began
    judged = sum(each.steps if each.first_refusal is None else each.first_refusal + 1 for each in results)
    print(f"Replay of {title}: {judged / seconds:,.0f} judged steps a CPU second")


def first_in_a_row(run: Run, times: int, key: Callable[[RunStep], object]) -> int | None:
    keys = [(step.turn, key(step)) for step in run.steps]
    return next((at for at in range(times - 1, len(keys)) if len(set(keys[at - times + 1 : at + 1])) == 1), None)


def identity(step: RunStep) -> tuple[str, str]:
    return step.tool, canonical(step.args)


def score(runs: list[Run]) -> None:
    policy = resolve()
    rules: dict[str, Callable[[Run], int | None]] = {
        "Brakeline, default policy": lambda run: replay(run, policy).first_refusal,
        "The same tool a fourth time in a row": lambda run: first_in_a_row(run, 4, lambda step: step.tool),
        "A flat limit of 12 calls a turn": lambda run: first_in_a_row(run, 13, lambda step: None),
        "The third identical call in a row": lambda run: first_in_a_row(run, 3, identity),
        "The fifth identical call in a row": lambda run: first_in_a_row(run, 5, identity),
    }
    labels = Counter(run.label for run in runs)
    if not labels["healthy"] or not labels["runaway"]:
        return
    calls = sum(len(run.steps) for run in runs if run.label == "runaway")
    print(f"\n{'Rule':<38}{'Healthy interrupted':>21}{'Runaways caught':>17}{'Calls saved':>13}")
    for title, rule in rules.items():
        refused = [(run, at) for run in runs if (at := rule(run)) is not None]
        interrupted, caught = (
            sum(run.label == label for run, _ in refused) / labels[label] for label in ("healthy", "runaway")
        )
        saved = sum(len(run.steps) - at for run, at in refused if run.label == "runaway") / calls
        print(f"{title:<38}{interrupted:>21.1%}{caught:>17.1%}{saved:>13.1%}")


def main(paths: list[str]) -> None:
    runs = []
    for run in (run for path in paths for run in read_runs(Path(path))):
        if isinstance(run, Unreadable):
            sys.exit(str(run))
        runs.append(run)
    time_steps(50, 47_000)
    time_replay("47,000 small steps", [Run(id="pages", steps=[page(number) for number in range(47_000)])])
    if runs:
        time_replay("the given runs", runs)
        score(runs)


if __name__ == "__main__":
    main(sys.argv[1:])
