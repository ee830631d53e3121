"""Takes a recorded run through the rules that the gate uses, up to the first refusal."""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import chain

from msgspec import Struct, structs

from agents.replay.runs import Run, RunStep
from agents.rules import decide, loops
from agents.rules.memory import Ruling, Tally, start_turn
from agents.rules.policy import Limits, Policy
from agents.rules.traffic.limits import host_name
from brakeline.scrub import clean, clean_text
from brakeline.wire import Layer, Verdict
from ledger.budgets import Ask
from ledger.money import to_nanos


class Replayed(Struct, kw_only=True):
    """`first_refusal` is the zero-based index of the first step that gets `skip` or `stop`.

    What is saved is that step and all after it, of those that really ran.
    """

    steps: int = 0
    cost_nanos: int = 0
    first_refusal: int | None = None
    verdict: Verdict | None = None
    layer: Layer | None = None
    rule: str | None = None
    message: str | None = None
    calls_saved: int = 0
    tokens_saved: int = 0
    nanos_saved: int = 0


def replay(run: Run, policy: Policy) -> Replayed:
    return replay_steps(run.steps, policy)


def replay_steps(steps: Iterable[RunStep], policy: Policy) -> Replayed:
    """Reads the steps once, so they may come from a cursor. A shadow policy is replayed as if it were enforced."""
    session = Replayer(structs.replace(policy, mode="enforce"))
    result = Replayed()
    rest = iter(steps)
    for step in rest:
        if ruling := session.take(step):
            result.first_refusal = result.steps
            result.verdict, result.layer = ruling.verdict, ruling.layer
            result.rule, result.message = ruling.rule, ruling.message
            for spared in chain([step], rest):
                result.steps += 1
                result.calls_saved += spared.ran
                result.tokens_saved += spared.input_tokens + spared.output_tokens
                result.nanos_saved += _cost_nanos(spared)
            break
        result.steps += 1
    result.cost_nanos = session.cost_nanos + result.nanos_saved
    return result


def _cost_nanos(step: RunStep) -> int:
    return to_nanos(step.cost_usd) if step.cost_usd else 0


class Replayer:
    """One session, which may be a sub-agent. A call holds what it really cost, and its result arrives when it did."""

    def __init__(self, policy: Policy, key: str = "", parent: "Replayer | None" = None) -> None:
        self.policy = policy
        self.tally = Tally(Limits.of(policy), key)
        self.lineage: list[Tally] = [self.tally, *(parent.lineage if parent else ())]
        self.cost_nanos = 0
        self.turn = 0
        self.delay_ms = 0
        # One heap for a family: by the time of the result, then in the order of the calls.
        self.in_flight: list[tuple[int, int, RunStep, loops.Call, int, list[Tally]]] = (
            parent.in_flight if parent else []
        )

    def take(self, step: RunStep) -> Ruling | None:
        """The refusal that this step gets, if any."""
        now_ms = None if step.at_ms is None else step.at_ms + self.delay_ms
        if now_ms is not None and not self.tally.steps:
            self.tally.created_ms = now_ms
        if not step.parallel:
            self._settle(now_ms)
        if step.turn > self.turn:
            self.turn = step.turn
            start_turn(self.tally.memory)

        attempt = self._describe(step)
        nanos = _cost_nanos(step)
        ask = Ask(nanos, step.input_tokens, step.output_tokens)
        while (decision := decide.decide(self.lineage, attempt, ask, now_ms)).verdict == "wait":
            assert decision.ruling
            if decision.ruling.layer == "L1":
                # A paced poller makes fewer calls in the same time; it does not wait longer for its answer.
                self.cost_nanos += nanos
                return None
            if decision.ruling.rule == "holds" or now_ms is None:
                assert self.in_flight
                self._settle(None)
            else:
                wait_ms = decision.ruling.retry_after_ms or 1
                self.delay_ms += wait_ms
                now_ms += wait_ms
        if decision.verdict != "allow":
            return decision.ruling
        self.cost_nanos += nanos
        ends_ms = 0 if now_ms is None else now_ms + int(step.duration_ms or 0)
        heappush(self.in_flight, (ends_ms, self.lineage[-1].steps, step, attempt.call, nanos, self.lineage))
        return None

    def _describe(self, step: RunStep) -> decide.Attempt:
        name, args = clean_text(step.tool), step.args
        if step.kind == "http":
            name, args = host_name(name), step.path if args is None else args
        args, digest = clean(args)
        return decide.describe(self.policy, step.kind, name, args, step.digest or digest, step.role, step.method)

    def _settle(self, until_ms: int | None) -> None:
        # Times are whole milliseconds, so a result may seem to come just after the call that followed it.
        while self.in_flight and (until_ms is None or self.in_flight[0][0] <= until_ms + 1):
            ends_ms, _, step, call, nanos, lineage = heappop(self.in_flight)
            if (tokens := step.input_tokens + step.output_tokens) or nanos:
                decide.move(lineage, step.kind, held_nanos=-nanos, held_tokens=-tokens, nanos=nanos, tokens=tokens)
            outcome = None
            if step.ran:
                result, digest = clean(step.result)
                digest = step.result_digest or digest
                outcome = loops.describe_outcome(result, digest, step.error, step.status, step.useful)
            decide.observe(lineage[0].memory, call, outcome, step.error, None if step.at_ms is None else ends_ms)
