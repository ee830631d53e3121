"""The current session and step, which follow context variables and, where those fall short, the stack."""

import logging
import sys
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, Token, copy_context
from functools import cache, wraps
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, iscoroutine, iscoroutinefunction, isgenerator
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

if TYPE_CHECKING:
    from brakeline.session import Session
    from brakeline.step import Step

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("brakeline")

_ASYNC = CO_COROUTINE | CO_ASYNC_GENERATOR
_ENTERING = frozenset({"__enter__", "__aenter__", "enter_context", "enter_async_context"})


class Scope:
    """A stretch of code in which one session is current, or in which none is."""

    # Whether it may linger in the context of code that is not in it, as a generator's does between items.
    lingers = False

    def __init__(self, session: "Session | None") -> None:
        self._session = session

    def session(self) -> "Session | None":
        return self._session

    def parent(self) -> "Session | None":
        """Whose sub-agent a session is that is made here."""
        return self._session

    def step(self) -> "Step | None":
        """The step of code whose context names none."""
        return None

    def outranks(self, lingering: "Scope") -> bool:
        """Whether this one, found on the stack, is nearer than the one that the context holds."""
        return False


scope_var: ContextVar[Scope | None] = ContextVar("brakeline_scope", default=None)
step_var: "ContextVar[Step | None]" = ContextVar("brakeline_step", default=None)

# A web framework may resume a generator in a new context for each item, which loses a session opened in its body.
# So that scope, and those of the jobs and tasks that it starts, are also kept by their frames.
by_frame: dict[FrameType, Scope] = {}


class Block(Scope):
    """A session's `with` block."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        frame = sys._getframe(1)
        while frame.f_back and _only_enters(frame, frame.f_back):
            frame = frame.f_back
        self.lingers = bool(frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR))
        self.is_open = True
        self._frame = frame if self.lingers else None
        self._before = scope_var.get()
        self._token = scope_var.set(self)
        if self.lingers:
            self._within = set(_on_stack(across_tasks=True))
            self._shadowed = by_frame.get(frame)
            by_frame[frame] = self

    def outranks(self, lingering: Scope) -> bool:
        return not isinstance(lingering, Block) or self not in lingering._within

    def leave_context(self) -> bool:
        """False if the block began in another context. Generators that take turns in one end in any order."""
        held = scope_var.get()
        if not restore(self._token):
            return False
        if self.lingers:
            scope_var.set(_still_open(self._before if held is self else held, "_before"))
        return True

    def close(self) -> None:
        self.is_open = False
        frame, self._frame = self._frame, None
        if frame and (left := _still_open(by_frame.pop(frame, None), "_shadowed")):
            by_frame[frame] = left


def _only_enters(frame: FrameType, caller: FrameType) -> bool:
    """Whether it is part of a context manager, such as an application's own around a session, and not its user."""
    return frame.f_code.co_name in _ENTERING or caller.f_code.co_name in ("__enter__", "__aenter__")


def _still_open(scope: Scope | None, link: str) -> Scope | None:
    while isinstance(scope, Block) and scope.lingers and not scope.is_open:
        scope = getattr(scope, link)
    return scope


def current_scope() -> Scope | None:
    held = scope_var.get()
    if (held and not held.lingers) or not by_frame:
        return held
    # A task keeps the scope that it was given, even if its event loop is run from inside another.
    found = next(_on_stack(across_tasks=held is None), None)
    return found if found and (held is None or found.outranks(held)) else held


def _on_stack(*, across_tasks: bool) -> Iterator[Scope]:
    frame: FrameType | None = sys._getframe(1)
    in_task = False
    while frame:
        if not across_tasks:
            is_async = bool(frame.f_code.co_flags & _ASYNC)
            if in_task and not is_async:
                return
            in_task = is_async
        if scope := by_frame.get(frame):
            yield scope
        frame = frame.f_back


def current_session() -> "Session | None":
    """The innermost session that this task or thread is in."""
    scope = current_scope()
    return scope.session() if scope else None


def session_for(what: str) -> "Session | None":
    """The session in which to guard a call."""
    session = current_session()
    if session is None:
        _warn_unguarded(what)
    return session


@cache
def _warn_unguarded(what: str) -> None:
    log.warning("%s ran unguarded, outside any session. Wrap work for a shared thread in brakeline.carry().", what)


def current_step() -> "Step | None":
    """The innermost step whose block this task or thread is in."""
    return step_var.get() or (scope.step() if (scope := scope_var.get()) else None)


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """Binds a function to the current session and context, whichever thread calls it.

    A generator or coroutine that the function returns keeps one context to its end, whoever resumes it.
    """
    context = copy_context()
    if session := current_session():
        context.run(scope_var.set, Scope(session))

    @wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> T:
        own = context.copy()
        result = own.run(function, *args, **kwargs)
        if iscoroutine(result):
            return cast("T", _awaited_in(own, result))
        return cast("T", _resumed_in(own, result)) if isgenerator(result) else result

    @wraps(function)
    async def carried_async(*args: P.args, **kwargs: P.kwargs) -> Any:
        return await cast("Any", carried(*args, **kwargs))

    # Frameworks ask whether a function is async, to choose between awaiting it and a thread.
    return cast("Callable[P, T]", carried_async) if iscoroutinefunction(function) else carried


async def _awaited_in(context: Context, coroutine: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return await asyncio.create_task(coroutine, context=context)


def _resumed_in(context: Context, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[Any], Any] = generator.send
    given = None
    while True:
        try:
            item = context.run(resume, given)
        except StopIteration as end:
            return end.value
        try:
            resume, given = generator.send, (yield item)
        except BaseException as error:
            resume, given = generator.throw, error


def restore(token: Token[T]) -> bool:
    """False if the token is from another context, as when a generator's block ends in another task."""
    try:
        token.var.reset(token)
    except (ValueError, RuntimeError):
        return False
    return True


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        restore(token)
