"""A recorded run: one line of a replay file, and what the console exports for a session."""

from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta, Struct

from brakeline.wire import Kind, Layer, Role, Tokens, Verdict
from ledger.money import to_nanos


class RunStep(Struct, kw_only=True, omit_defaults=True):
    """One call and its result. `tool` is the tool, the model or the host, according to `kind`.

    `at_ms` is when the call was checked, in Unix milliseconds. `digest` stands for the whole arguments and
    `result_digest` for the whole result. `verdict`, `layer` and `rule` are what the step got at the time; `ran` is
    false for a call that was refused or never made. `parallel` marks a call that began before the previous one's
    result came, for logs without times.
    """

    tool: Annotated[str, Meta(min_length=1)]
    kind: Kind = "tool"
    turn: int = 0
    args: Any = None
    result: Any = None
    error: bool = False
    id: str | None = None
    at_ms: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    duration_ms: Annotated[float, Meta(ge=0, le=10**12)] | None = None
    status: int | None = None
    method: str | None = None
    path: str | None = None
    digest: str | None = None
    result_digest: str | None = None
    role: Role | None = None
    useful: bool | None = None
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cost_usd: Decimal | None = None
    ran: bool = True
    parallel: bool = False
    verdict: Verdict | None = None
    layer: Layer | None = None
    rule: str | None = None

    def __post_init__(self) -> None:
        if self.cost_usd is not None:
            to_nanos(self.cost_usd)


class Run(Struct, kw_only=True, omit_defaults=True):
    """`label` is `healthy` or `runaway` where that is known; replay uses it for its summary alone."""

    id: str | int
    tenant: str | None = None
    agent: str | None = None
    source: str | None = None
    label: str | None = None
    steps: list[RunStep]
