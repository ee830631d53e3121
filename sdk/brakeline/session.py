"""One run of one agent."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from inspect import isawaitable, iscoroutinefunction
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, Self, Unpack

from msgspec.structs import replace

from brakeline._admission import Admission
from brakeline._context import Block, Scope, current_step, holding, scope_var
from brakeline._following import note_closed, note_opened
from brakeline._link import FLUSH_S
from brakeline._messages import CallOptions, Outcome, clean_labels, make_check, make_record
from brakeline._outbox import Entry
from brakeline._threads import off_loop
from brakeline.errors import Stopped, find_stop
from brakeline.outage import Scopes
from brakeline.step import Step, stand_alone
from brakeline.wire import Check, Kind, Record, Remaining, StepRequest

if TYPE_CHECKING:
    from brakeline.client import Client

P = ParamSpec("P")
OnStop = Callable[[Stopped], Any]


class Session:
    """Made by `Client.session`. It works with `with` and `async with`, and from any thread or task.

    Each method that blocks has a twin for async code, whose name starts with `a`. `remaining` is what the console
    last said is left, and `stopped` is the latest stop, until a later check gets another verdict.
    """

    def __init__(
        self,
        client: "Client",
        head: StepRequest,
        parent: "Session | None",
        fallback: OnStop | None,
        max_result_chars: int | None,
        finish: bool,
    ) -> None:
        self.client = client
        self.id, self.tenant, self.agent = head.session, head.tenant, head.agent
        self.parent = parent
        self.fallback = fallback
        self.max_result_chars = max_result_chars
        self.remaining: Remaining | None = None
        self.stopped: Stopped | None = None
        self._head = head
        self._finish = finish
        self._link = client._link
        self._known = False
        self._blocks: list[Block] = []
        ancestors = parent._scopes.sessions if parent else (_scope(head.tenant, head.parent),) if head.parent else ()
        self._scopes: Scopes = Scopes(_scope(head.tenant, None), (_scope(head.tenant, head.session), *ancestors))

    def step(self, kind: Kind, name: str, **options: Unpack[CallOptions]) -> "PendingStep":
        """Guards the call in a `with` or `async with` block. Entering waits, or raises `Skipped` or `Stopped`."""
        return PendingStep(self, kind, name, options)

    def begin(self, kind: Kind, name: str, **options: Unpack[CallOptions]) -> Step:
        """As entering `step`, for a call that no block encloses. End it with `record` or `finish`."""
        opened = self._open(kind, name, options)
        return opened if isinstance(opened, Step) else opened.wait()

    async def abegin(self, kind: Kind, name: str, **options: Unpack[CallOptions]) -> Step:
        opened = self._open(kind, name, options)
        return opened if isinstance(opened, Step) else await opened.await_()

    def report(
        self,
        kind: Kind,
        name: str,
        *,
        args: Any = None,
        result: Any = None,
        provider: str | None = None,
        **outcome: Unpack[Outcome],
    ) -> None:
        """Books a call that has already run, with no check. It does not block."""
        check = make_check(kind, name, {"args": args, "provider": provider}, self.client.send_prompts)
        record = make_record(check, result, outcome, self.client.send_prompts)
        stand_alone(record, check)
        self._introduce()
        self._put(record)

    @property
    def turn(self) -> int | None:
        return self._head.turn

    @turn.setter
    def turn(self, turn: int | None) -> None:
        if turn is not None and not (isinstance(turn, int) and 0 <= turn < 2**31):
            raise ValueError(f"A turn is a whole number from 0 to {2**31 - 1}, not {turn!r}.")
        self._head = replace(self._head, turn=turn)

    def next_turn(self) -> None:
        """Says that the user spoke: loop detection and per-turn limits start afresh, and no budget does."""
        self.turn = (self.turn or 0) + 1

    def label(self, labels: Mapping[str, object]) -> None:
        """Adds labels, or changes their values."""
        self._head = replace(self._head, labels=clean_labels({**(self._head.labels or {}), **labels}))

    def instructions(self) -> str:
        """The policy's limits, and when to give up, as text for a system prompt."""
        return self.client._briefing(self.agent, self.tenant).instructions

    async def ainstructions(self) -> str:
        return await off_loop(self.instructions)

    def answer(self, stopped: Stopped) -> Any:
        """What the user gets after a stop: the fallback's result, or else the policy's closing message."""
        # Calls that the fallback makes would be refused in this session.
        with holding(scope_var, Scope(None)):
            return self.fallback(stopped) if self.fallback else stopped.closing_message

    async def aanswer(self, stopped: Stopped) -> Any:
        answer = self.answer(stopped)
        with holding(scope_var, Scope(None)):
            return await answer if isawaitable(answer) else answer

    def run(self, agent: Callable[P, Any], *args: P.args, **kwargs: P.kwargs) -> Any:
        """Calls the agent in this session, and gives `answer` in place of its result if it is stopped."""
        if iscoroutinefunction(agent):
            raise TypeError("An async agent needs `await session.arun(...)`: `run` would not see its calls.")
        try:
            with self.active():
                return agent(*args, **kwargs)
        except Exception as error:
            return self.answer(_stop_or_raise(error))

    async def arun(self, agent: Callable[P, Awaitable[Any]], *args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            with self.active():
                return await agent(*args, **kwargs)
        except Exception as error:
            return await self.aanswer(_stop_or_raise(error))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Makes this the current session for a block, without finishing it afterwards."""
        note_opened(block := Block(self), self)
        try:
            yield
        finally:
            block.leave_context()
            note_closed(block)

    def flush(self) -> bool:
        """Sends waiting records now. False if the console did not take them, and they are kept on disk."""
        return self._link.flush(self._scopes, self._link.timeout_s)

    async def aflush(self) -> bool:
        return await off_loop(self.flush)

    def close(self) -> None:
        """What leaving the block does: flushes, and marks the session finished."""
        if self._known:
            if self._finish:
                self._link.put(Entry(self._scopes, replace(self._head, finish=True)))
            self._link.flush(self._scopes, min(FLUSH_S, self._link.timeout_s))

    async def aclose(self) -> None:
        await off_loop(self.close)

    def __enter__(self) -> Self:
        self._blocks.append(block := Block(self))
        note_opened(block, self)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._leave():
            self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        if self._leave():
            await self.aclose()

    def _leave(self) -> bool:
        """Whether that was the last open block. Blocks in several threads may end in any order."""
        for block in reversed(self._blocks.copy()):
            if block.leave_context():
                self._blocks.remove(block)
                break
        else:
            block = self._blocks.pop()
        note_closed(block)
        return not self._blocks

    def _beside(self, tenant: str | None) -> "Session":
        """A new session of the same agent, for calls that may or may not be this one's."""
        head = StepRequest(session=f"thread-{os.urandom(8).hex()}", tenant=tenant, agent=self.agent)
        return Session(self.client, head, None, None, self.max_result_chars, finish=True)

    def _open(self, kind: Kind, name: str, options: CallOptions) -> Step | Admission:
        check, source = make_check(kind, name, options, self.client.send_prompts), options.get("source")
        self._introduce()
        return self._adopt(check, source) or Admission(self, check, source)

    def _adopt(self, check: Check, source: str | None) -> Step | None:
        outer = current_step()
        return outer._hand_over(check, source) if outer and outer.session is self else None

    def _put(self, record: Record) -> None:
        self._link.put(Entry(self._scopes, self._head, record))

    def _introduce(self) -> None:
        """An ancestor that has not spoken yet must do so first, or the console would not know its agent or parent."""
        parent = self.parent
        if parent and not parent._known:
            parent._introduce()
            parent._link.put(Entry(parent._scopes, parent._head))
        self._known = True


class PendingStep:
    """What `Session.step` returns: entering it asks for the call, and leaving it settles the step."""

    def __init__(self, session: Session, kind: Kind, name: str, options: CallOptions) -> None:
        self._session, self._kind, self._name, self._options = session, kind, name, options

    def __enter__(self) -> Step:
        self._step = self._session.begin(self._kind, self._name, **self._options)
        return self._step.__enter__()

    async def __aenter__(self) -> Step:
        self._step = await self._session.abegin(self._kind, self._name, **self._options)
        return self._step.__enter__()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._step.__exit__(kind, error, traceback)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._step.__exit__(kind, error, traceback)


def _scope(tenant: str | None, session: str | None) -> str:
    return sha256(repr((tenant, session)).encode()).hexdigest()[:32]


def _stop_or_raise(error: Exception) -> Stopped:
    if stopped := find_stop(error):
        return stopped
    raise error
