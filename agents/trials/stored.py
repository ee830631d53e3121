"""A stored step in the form that replay reads and that a session's export holds."""

from decimal import Decimal
from typing import cast

import msgspec

from agents.models import Phase, Step
from agents.replay.runs import RunStep
from brakeline.wire import Kind, Layer, Role, Verdict
from ledger.money import to_usd


def run_step(step: Step) -> RunStep:
    # A running step's figures are only its hold.
    booked = step.phase != Phase.RUNNING
    verdict: Verdict = "skip" if step.phase == Phase.SKIPPED else "allow"
    return RunStep(
        id=step.key,
        kind=cast(Kind, step.kind),
        tool=step.name,
        turn=step.turn,
        args=msgspec.json.decode(step.args) if step.args else None,
        result=msgspec.json.decode(step.result) if step.result else None,
        error=step.error,
        at_ms=step.started_ms,
        # A call that never asked was heard of only once it had ended.
        duration_ms=step.duration_ms if step.checked else None,
        status=step.status,
        method=step.method or None,
        path=step.path or None,
        digest=step.digest or None,
        result_digest=step.result_digest or None,
        role=cast(Role, step.role) or None,
        useful=step.useful,
        input_tokens=step.input_tokens * booked,
        output_tokens=step.output_tokens * booked,
        cost_usd=Decimal(to_usd(step.cost_nanos)) if booked and step.cost_nanos else None,
        ran=step.ran,
        verdict=verdict if step.checked else None,
        layer=cast(Layer, step.layer) or None,
        rule=step.rule or None,
    )
