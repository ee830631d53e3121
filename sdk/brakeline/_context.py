"""The current session and step, which follow context variables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token, copy_context
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from brakeline.session import Session
    from brakeline.step import Step

P = ParamSpec("P")
T = TypeVar("T")

session_var: "ContextVar[Session | None]" = ContextVar("brakeline_session", default=None)
step_var: "ContextVar[Step | None]" = ContextVar("brakeline_step", default=None)


def current_session() -> "Session | None":
    """The innermost session that this task or thread is in."""
    return session_var.get()


def current_step() -> "Step | None":
    """The innermost step whose block this task or thread is in."""
    return step_var.get()


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """Binds a function to the current session, for `threading.Thread` and executors, which start with no context."""
    context = copy_context()

    @wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> T:
        return context.copy().run(function, *args, **kwargs)

    return carried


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
