"""One allowed call, from its verdict to its record."""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import monotonic
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import msgspec
from msgspec.structs import replace

from brakeline._context import holding, restore, step_var
from brakeline._messages import Outcome, failure, make_record
from brakeline._plain import Opaque, plain
from brakeline.errors import Stopped
from brakeline.outage import Cost, costs_nothing
from brakeline.wire import Check, Record, Reply, Usage

if TYPE_CHECKING:
    from brakeline.session import Session

log = logging.getLogger("brakeline")

HINT_KEY = "brakeline_hint"
_FIGURES = frozenset({"usage", "cost_usd", "estimated", "service_tier"})


class Step:
    """A call that may run. The first `record` or `finish`, from any thread, settles it.

    `hint` is a message for the model, `max_output_tokens` a smaller output limit that the budget granted, and
    `unchecked` is true when the call runs on the outage allowance.
    """

    def __init__(self, session: "Session", check: Check, reply: Reply, source: str | None, assumed: Cost | None):
        self.session = session
        self.check = check
        self.reply = reply
        self.id, self.kind, self.name = check.id, check.kind, check.name
        self.hint = reply.message
        self.max_output_tokens = reply.max_output_tokens
        self.unchecked = assumed is not None
        self.stopped: Stopped | None = None
        self._source = source
        self._assumed = assumed
        self._started_at = monotonic()
        self._pid = os.getpid()
        self._on_stop: list[Callable[[Stopped], object]] = []
        self._unsettled = [True]
        self._in_block = False
        self._heir: Step | None = None
        self._early_figures = Outcome()
        self._latest: Record | None = None
        self._failed = False
        self._when_dropped: Callable[[], object] | None = None
        session._link.open_steps[self.id] = self

    @property
    def settled(self) -> bool:
        return not self._unsettled

    def record(self, result: Any = None, **outcome: Unpack[Outcome]) -> None:
        """Says how the call ended. It does not block, so async code calls it without `await`.

        A later record adds the usage or cost that the call lacked. After a failure, or if it gives either again, it is
        a retry, and is booked as one more call.
        """
        only_figures = result is None and bool(outcome) and outcome.keys() <= _FIGURES
        if self._unsettled and self._early_figures:
            early = self._record_of(None, self._early_figures)
            if _repeats(self._record_of(None, outcome), early):
                self._early_figures = Outcome()
                self._book_retry(early)
        if self._unsettled and self._in_block and only_figures and self.kind != "llm":
            # Loop detection judges a call by its first record, so this one, once found valid, waits for the result.
            self._record_of(None, outcome)
            self._early_figures |= {"estimated": False, **outcome}
        elif self.settle(result, **outcome):
            self._failed = bool(outcome.get("error"))
        elif self._heir:
            self._heir.record(**cast("Outcome", {name: each for name, each in outcome.items() if name in _FIGURES}))
        elif self._latest:
            self._follow(self._latest, self._record_of(result, outcome))

    def settle(self, result: Any = None, **outcome: Unpack[Outcome]) -> bool:
        """As `record`, for an adapter that may see a call end twice. False, with no effect, if the step is settled."""
        if not self._unsettled:
            return False
        record = self._record_of(result, self._early_figures | outcome)
        if not self._take():
            return False
        self._latest = record
        self._queue(record)
        return True

    def finish(self, error: BaseException | None = None) -> None:
        """Settles the step if nothing has: as failed with this exception, or else with an unknown result."""
        if error is None or isinstance(error, GeneratorExit):
            self.settle()
        else:
            self.settle(error, **failure(error))

    def for_model(self, result: Any, max_chars: int | None = None) -> Any:
        """A tool's result as the model should see it: cut to the size cap, and with the hint if there is one.

        With neither to apply, it is the same object. A dict gains a key; any other data becomes text.
        """
        max_chars = max_chars or self.session.max_result_chars
        if (not max_chars and not self.hint) or (text := _as_text(result)) is None:
            return result
        if max_chars and len(text) > max_chars:
            result = text = f"{text[:max_chars]}\n[Cut: {max_chars} of {len(text)} characters shown. Ask for less.]"
        if not self.hint:
            return result
        return {**result, HINT_KEY: self.hint} if type(result) is dict else f"{text}\n\n{self.hint}"

    def watch(self, on_stop: Callable[[Stopped], object] | None = None) -> None:
        """For a long call: if the session is killed, sets `stopped` and calls `on_stop` from another thread."""
        if on_stop:
            self._on_stop.append(on_stop)
        link = self.session._link
        if self._unsettled and not self.stopped and self.id not in link.watched_steps:
            link.watched_steps[self.id] = self
            link.wake()

    def when_dropped(self, settle: Callable[[], object]) -> None:
        """For an adapter that knows more than the hold: how to settle the step if it is garbage-collected unsettled."""
        if self._unsettled:
            self._when_dropped = settle

    def raise_if_stopped(self) -> None:
        """Call it between the chunks of a long call. It starts watching, and never blocks."""
        self.watch()
        if self.stopped:
            raise self.stopped

    def active(self) -> AbstractContextManager[None]:
        """Makes this the current step for a block, without settling it, so that another integration can adopt it."""
        return holding(step_var, self)

    def __enter__(self) -> Self:
        self._token, self._in_block = step_var.set(self), True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        restore(self._token)
        self.finish(error)

    def __del__(self) -> None:
        if self._unsettled and self._pid == os.getpid():
            (self._when_dropped or self.finish)()

    def _take(self) -> bool:
        """True for exactly one caller. It uses no lock, because the garbage collector may be that caller."""
        try:
            self._unsettled.pop()
        except IndexError:
            return False
        self._when_dropped = None
        for steps in (self.session._link.open_steps, self.session._link.watched_steps):
            steps.pop(self.id, None)
        return True

    def _hand_over(self, check: Check, source: str | None) -> "Step | None":
        """The same step for a second integration that sees the same call. Being nearer to it, that one records."""
        same_call = check.kind == self.kind and (check.kind == "llm" or check.name == self.name)
        if not same_call or source == self._source or not self._take():
            return None
        inner = replace(self.check, name=check.name, provider=check.provider or self.check.provider)
        heir = Step(self.session, inner, self.reply, source, self._assumed)
        heir.hint = None
        # A model call's guard reads its usage itself. What a tool cost, only its caller knows.
        if self.kind != "llm":
            self._heir, heir._early_figures = heir, self._early_figures
        return heir

    def _record_of(self, result: Any, outcome: Outcome) -> Record:
        return make_record(self.check, result, outcome, self.session.client.send_prompts)

    def _follow(self, earlier: Record, later: Record) -> None:
        has_figures = later.usage or later.cost_usd is not None
        has_outcome = later.result is not None or later.digest or later.error or later.status
        failed = self._failed or costs_nothing(earlier)
        if _repeats(later, earlier) or (failed and (has_outcome or (has_figures and costs_nothing(earlier)))):
            self._latest, self._failed = later, later.error
            self._book_retry(later)
        elif has_figures:
            known = Record(id=earlier.id) if earlier.estimated and not later.estimated else earlier
            figures = Record(
                id=earlier.id,
                usage=later.usage or known.usage,
                cost_usd=known.cost_usd if later.cost_usd is None else later.cost_usd,
                estimated=later.estimated,
                service_tier=later.service_tier or earlier.service_tier,
            )
            self._latest = replace(earlier, **{name: getattr(figures, name) for name in _FIGURES})
            self.session._put(figures)

    def _book_retry(self, record: Record) -> None:
        record.id = os.urandom(12).hex()
        stand_alone(record, self.check)
        self.session._put(record)

    def _queue(self, record: Record) -> None:
        session = self.session
        if record.duration_ms is None:
            record.duration_ms = round((monotonic() - self._started_at) * 1000, 1)
        if self._assumed is not None:
            stand_alone(record, self.check)
            session._link.fallback.correct(session._scopes, self._assumed, record)
        session._put(record)

    def _interrupt(self, stopped: Stopped) -> None:
        self.stopped = self.session.stopped = stopped
        self.session._link.watched_steps.pop(self.id, None)
        for on_stop in self._on_stop:
            try:
                on_stop(stopped)
            except Exception:
                log.exception("A callback given to Step.watch failed.")


def _repeats(later: Record, earlier: Record) -> bool:
    """Whether both give real usage, or both a real cost, which one call cannot have twice."""
    both_cost = later.cost_usd is not None and earlier.cost_usd is not None
    return not earlier.estimated and bool(both_cost or (later.usage and earlier.usage))


def stand_alone(record: Record, check: Check) -> None:
    """Adds what the console would have known from the check, had it seen one."""
    record.args, record.args_digest, record.method, record.path = check.args, check.digest, check.method, check.path
    estimate = check.estimate
    if estimate and record.usage is None and record.cost_usd is None and not costs_nothing(record):
        record.cost_usd, record.estimated = estimate.cost_usd, True
        if estimate.input_tokens is not None:
            record.usage = Usage(input_tokens=estimate.input_tokens, output_tokens=estimate.max_output_tokens or 0)


def _as_text(result: Any) -> str | None:
    """None for what is not data, such as a stream or an image, which must reach the framework as it is."""
    if isinstance(result, str):
        return result
    if isinstance(result, bytes | bytearray) or type(plain(result)) is Opaque:
        return None
    try:
        return msgspec.json.encode(result, enc_hook=lambda item: _plain_builtin(plain(item))).decode()
    except (TypeError, ValueError, RecursionError):
        return None


def _plain_builtin(content: Any) -> Any:
    return str(content) if type(content) is Opaque else content
