"""The current session and step, which follow context variables."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, Token, copy_context
from functools import wraps
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR, currentframe, isgenerator
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

if TYPE_CHECKING:
    from brakeline.session import Session
    from brakeline.step import Step

P = ParamSpec("P")
T = TypeVar("T")

session_var: "ContextVar[Session | None]" = ContextVar("brakeline_session", default=None)
step_var: "ContextVar[Step | None]" = ContextVar("brakeline_step", default=None)

# A web framework may resume a generator in a new context for each item, which loses a session opened in its body.
_in_generators: "dict[FrameType, list[Session]]" = {}


def current_session() -> "Session | None":
    """The innermost session that this task or thread is in."""
    session = session_var.get(False)
    if session is not False:
        return cast("Session | None", session)
    frame = currentframe() if _in_generators else None
    while frame:
        if opened := _in_generators.get(frame):
            return opened[-1]
        frame = frame.f_back
    return None


def note_block(session: "Session", frame: FrameType) -> None:
    """Remembers a session whose block begins in a generator's frame, until `forget_blocks`."""
    if frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
        _in_generators.setdefault(frame, []).append(session)
        session._frames.append(frame)


def forget_blocks(session: "Session") -> None:
    while session._frames:
        frame = session._frames.pop()
        _in_generators[frame].remove(session)
        if not _in_generators[frame]:
            del _in_generators[frame]


def current_step() -> "Step | None":
    """The innermost step whose block this task or thread is in."""
    return step_var.get()


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """Binds a function to the current session, for `threading.Thread` and executors, which start with no context.

    A generator that the function returns keeps one context to its end, whoever resumes it.
    """
    context = copy_context()
    if session := current_session():
        context.run(session_var.set, session)

    @wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> T:
        own = context.copy()
        result = own.run(function, *args, **kwargs)
        return cast("T", _resumed_in(own, result)) if isgenerator(result) else result

    return carried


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
