"""The `@brakeline.tool` decorator."""

import inspect
from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Any, TypeVar, cast, overload

from brakeline._context import session_for
from brakeline._messages import check_role
from brakeline.errors import Skipped
from brakeline.session import PendingStep
from brakeline.step import Step
from brakeline.wire import Role

F = TypeVar("F", bound=Callable[..., Any])

# What frameworks pass beside the model's arguments. It changes at every call, and would hide a repeat.
_CONTEXT_TYPES = frozenset({"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"})


@overload
def tool(function: F, /) -> F: ...


@overload
def tool(
    *,
    name: str | None = None,
    role: Role | None = None,
    ignore: Collection[str] = (),
    max_result_chars: int | None = None,
) -> Callable[[F], F]: ...


def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    role: Role | None = None,
    ignore: Collection[str] = (),
    max_result_chars: int | None = None,
) -> F | Callable[[F], F]:
    """Guards a sync or async function, whose result goes to a model, in whichever session is current.

    A skipped call returns the hint as its result, and a stop raises `Stopped`. `ignore` names arguments that are
    neither sent nor compared.
    """
    check_role(role)
    if function is None:
        return partial(_guard, name=name, role=role, ignore=ignore, max_chars=max_result_chars)
    if not callable(function):
        raise TypeError(f"To name a tool, write @brakeline.tool(name={function!r}).")
    return _guard(function, name=name, role=role, ignore=ignore, max_chars=max_result_chars)


def _guard(function: F, *, name: str | None, role: Role | None, ignore: Collection[str], max_chars: int | None) -> F:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("A generator has no single result to judge. Guard it with session.step() in its body.")
    tool_name = name or str(getattr(function, "__name__", type(function).__name__))
    signature = inspect.signature(function)
    extras = next((each.name for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD), "")
    hidden = {ignore} if isinstance(ignore, str) else set(ignore)
    if not extras and (unknown := hidden - signature.parameters.keys()):
        raise ValueError(f"{tool_name} has no argument {min(unknown)!r} to ignore.")
    ignored = {"self", "cls", *hidden}

    def pending(args: tuple[Any, ...], kwargs: dict[str, Any]) -> PendingStep | None:
        if (session := session_for(f"The tool {tool_name}")) is None:
            return None
        try:
            given = signature.bind(*args, **kwargs).arguments
            given.update(given.pop(extras, {}))
        except TypeError:  # The call itself will say what is wrong, and a model that keeps making it is looping.
            given = dict(zip(signature.parameters, args, strict=False)) | kwargs
        shown = {k: v for k, v in given.items() if k not in ignored and type(v).__name__ not in _CONTEXT_TYPES}
        return session.step("tool", tool_name, args=shown, role=role, source="tool")

    def settle(step: Step, result: Any) -> Any:
        step.settle(result)
        return step.for_model(result, max_chars)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        if (guard := pending(args, kwargs)) is None:
            return function(*args, **kwargs)
        try:
            with guard as step:
                return settle(step, function(*args, **kwargs))
        except Skipped as skipped:
            return skipped.message

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        if (guard := pending(args, kwargs)) is None:
            return await function(*args, **kwargs)
        try:
            async with guard as step:
                return settle(step, await function(*args, **kwargs))
        except Skipped as skipped:
            return skipped.message

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    wrapper = wraps(function)(guarded_async if is_async else guarded)
    wrapper.__dict__["brakeline_role"] = role
    return cast("F", wrapper)
