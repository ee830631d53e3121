"""A model call from its estimate to its record, as every adapter makes it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self, Unpack
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from brakeline._context import current_step
from brakeline._messages import CallOptions, Outcome, failure
from brakeline.errors import Stopped
from brakeline.integrations._tokens import as_json, tokens_in_json, tokens_in_pieces
from brakeline.session import Session
from brakeline.step import Step
from brakeline.wire import MAX_CALL_TOKENS, Estimate, Usage

log = logging.getLogger("brakeline")

_MAX_UNREAD_HINTS = 5
_SHORT_PROMPT_TOKENS = 2000
_NEVER_SENT = frozenset({"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol"})

# The console gives an operator's note once. If that call fails, or only embeds, the next one takes the note along.
_unread_hints: WeakKeyDictionary[Session, list[str]] = WeakKeyDictionary()


@dataclass(kw_only=True)
class Prompt:
    """A request as an adapter sees it. `continues` means that the provider holds earlier parts of the conversation.

    `content` is called only when needed: of several guards around one call, the outermost alone reads the prompt.
    `raw` is the same as JSON, where the adapter has that already.
    """

    model: str
    provider: str | None
    content: Callable[[], Any]
    raw: bytes = b""
    max_output_tokens: int | None = None
    can_clamp: bool = True
    can_hint: bool = True
    continues: bool = False
    service_tier: str | None = None

    def options(self, session: Session) -> CallOptions:
        # A source of its own lets this guard take over the step of any other that surrounds the call.
        options: CallOptions = {"provider": self.provider, "source": f"model {id(self)}"}
        outer = current_step()
        if outer and outer.kind == "llm" and outer.session is session and not outer.settled:
            return options
        encoded, limit = self.encoded(), self.max_output_tokens
        tokens = tokens_in_json(encoded)
        options["estimate"] = Estimate(
            # With no figure, the console assumes the size of the session's last prompt.
            input_tokens=None if self.continues and tokens < _SHORT_PROMPT_TOKENS else tokens,
            max_output_tokens=min(limit, MAX_CALL_TOKENS) if isinstance(limit, int) and limit >= 0 else None,
            can_clamp=self.can_clamp,
            service_tier=self.service_tier,
        )
        options["digest"] = sha256(encoded).hexdigest()[:32]
        options["args"] = self.content() if session.client.send_prompts else None
        return options

    def encoded(self) -> bytes:
        return self.raw or as_json(self.content())


class ModelCall:
    """An allowed call. Its adapter adds the reply's text to `pieces`, sets `usage`, and ends it one way or another."""

    def __init__(self, step: Step, prompt: Prompt) -> None:
        self.step = step
        self.pieces: list[str] = []
        self.usage: Usage | None = None
        self._prompt = prompt
        self._hints = list(dict.fromkeys([*_unread_hints.pop(step.session, ()), *filter(None, [step.hint])]))
        if not prompt.can_hint:
            self._keep_hints()
        self.hint = f"[Brakeline] {' '.join(self._hints)}" if self._hints else None

    @classmethod
    def begin(cls, session: Session, prompt: Prompt) -> Self:
        return cls(session.begin("llm", prompt.model, **prompt.options(session)), prompt)

    @classmethod
    async def abegin(cls, session: Session, prompt: Prompt) -> Self:
        return cls(await session.abegin("llm", prompt.model, **prompt.options(session)), prompt)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Lets a guard nearer to the provider take the step over, and books an exception as it passes."""
        try:
            with self.step.active():
                yield
        except BaseException as error:
            self.fail(error)
            raise

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Books a framework's stream when the block ends, as whole or as cut."""
        try:
            yield
        except BaseException as error:
            self.cut(error)
            raise
        self.complete()

    def complete(self) -> None:
        """The reply is whole. With neither usage nor text to go by, the console books the hold as an estimate."""
        if self.usage is None and self.pieces:
            self._record_estimate("".join(self.pieces))
        else:
            self._record("".join(self.pieces) or None, usage=self.usage)

    def cut(self, error: BaseException | None = None) -> None:
        """A stream did not reach its end: it broke, or its caller left."""
        broke = isinstance(error, Exception)
        self._record_estimate(self._reason(error) if broke else None, error=broke)

    def refused(self, status: int, reason: str, retry_after_ms: float | None) -> None:
        self._keep_hints()
        self._record(reason, error=True, status=status, retry_after_ms=retry_after_ms)

    def fail(self, error: BaseException) -> None:
        if self.pieces or self.usage:
            self.cut(error)
            return
        self._keep_hints()
        if _NEVER_SENT & {type(error).__name__, type(error.__cause__).__name__}:
            self._record(self._reason(error), error=True, ran=False)
        else:
            self._record(self._reason(error), **failure(error))

    def _reason(self, error: BaseException | None) -> object:
        """An exception's text can quote the prompt or the reply."""
        return error if self.step.session.client.send_prompts else type(error).__name__

    def _record_estimate(self, result: Any, error: bool = False) -> None:
        if self.step.settled:
            return
        known = self.usage or Usage()
        usage = replace(
            known,
            input_tokens=known.input_tokens or tokens_in_json(self._prompt.encoded()),
            output_tokens=max(known.output_tokens, known.reasoning_tokens + tokens_in_pieces(self.pieces)),
        )
        self._record(result, usage=usage, estimated=True, error=error)

    def _record(self, result: Any, **outcome: Unpack[Outcome]) -> None:
        try:
            self.step.settle(result, **outcome)
        except ValueError as error:
            log.warning("%s reported unusable figures, so its estimate is booked. %s", self.step.name, error)
            self.step.settle()

    def _keep_hints(self) -> None:
        keep_for_next_call(self.step.session, *self._hints)
        self._hints = []


def keep_for_next_call(session: Session, *hints: str | None) -> None:
    """For hints that could not reach the model with their own call."""
    if any(hints):
        _unread_hints[session] = [*_unread_hints.get(session, ()), *filter(None, hints)][-_MAX_UNREAD_HINTS:]


def closing_text(answer: Any, stopped: Stopped) -> str:
    """A fallback that only acts, such as one that opens a ticket, leaves the words to the policy."""
    return stopped.closing_message if answer is None else str(answer)


def summary(stopped: Stopped) -> dict[str, Any]:
    """The metadata of a closing message, by which an application can tell it from a model's."""
    return {"brakeline": {"layer": stopped.layer, "rule": stopped.rule}}
