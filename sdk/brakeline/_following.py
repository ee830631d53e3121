"""Takes the current session to the jobs, threads and tasks that Python starts without it.

Python has no hook that tells who submitted a job or started a thread, so the first session to be entered wraps
`ThreadPoolExecutor.submit` and `Thread.start`. Outside a session they do what they did, and they carry no context
variable but Brakeline's own.
"""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from types import MethodType
from typing import TYPE_CHECKING, Any
from weakref import ref

from brakeline._context import Block, Scope, by_frame, current_scope, current_step, holding, scope_var, step_var

if TYPE_CHECKING:
    from brakeline.session import Session
    from brakeline.step import Step

log = logging.getLogger("brakeline")

UNATTRIBUTED = "unattributed"

# Neither has a lock, because the garbage collector may end a generator's block. Each is read as a copy.
_open: "dict[Block, Session]" = {}
_inherited: "set[ref[_Inherited]]" = set()


def note_opened(block: Block, session: "Session") -> None:
    _open[block] = session
    for reference in _inherited.copy():
        if inherited := reference():
            inherited.meet(session)
    if session.client.follow_threads:
        _wrap_threads()
        if block.lingers:
            _follow_tasks()


def note_closed(block: Block) -> None:
    block.close()
    _open.pop(block, None)


class _Inherited(Scope):
    """A plain thread's. It may be a worker on a queue that others feed, and nothing tells that from a one-off thread.

    So it keeps its starter's session while that is open, and afterwards if no other session can have given it work.
    Otherwise it has a session of its own.
    """

    lingers = True

    def __init__(self, starter: "Session", step: "Step | None") -> None:
        super().__init__(starter)
        self._starter = starter
        self._step = ref(step) if step else None
        self._met_session = self._met_tenant = False
        self._own: dict[bool, Session] = {}
        _inherited.add(ref(self, _inherited.discard))
        for session in _open.copy().values():
            self.meet(session)

    def meet(self, other: "Session") -> None:
        starter = self._starter
        if _root(other) != _root(starter):
            self._met_session = True
        # Only a key that names several tenants is known to be unbound, and so able to book to yet another.
        if other.client._key_id == starter.client._key_id and len({other.tenant, starter.tenant} - {None}) > 1:
            self._met_tenant = True

    def session(self) -> "Session":
        if not self._met_session or self._starter_is_open():
            return self._starter
        mixed = self._met_tenant
        return self._own.get(mixed) or self._own.setdefault(mixed, self._new_session(mixed))

    def parent(self) -> "Session | None":
        return self._starter if self._starter_is_open() else None

    def step(self) -> "Step | None":
        step = self._step() if self._step else None
        return step if step and not step.settled and step.session is self.parent() else None

    def close(self) -> None:
        for session in self._own.copy().values():
            session.close()

    def _starter_is_open(self) -> bool:
        return self._starter in _open.copy().values()

    def _new_session(self, mixed: bool) -> "Session":
        starter = self._starter
        session = starter._beside(UNATTRIBUTED if mixed else starter.tenant)
        log.warning(
            "The thread %s may be working for any of several sessions, so its calls go to session %r of tenant %r."
            " Wrap its work in brakeline.carry() to say whose it is.",
            threading.current_thread().name,
            session.id,
            session.tenant,
        )
        return session


def _root(session: "Session") -> tuple[str, int | None]:
    """Keys that are bound to two tenants may use one session id."""
    return session._scopes.sessions[-1], None if session.tenant else session.client._key_id


class _Errand(Scope):
    """A job's or a task's, kept by its frame, since frameworks run those in a copy of the context that started them."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._displaced = scope_var.get()

    def session(self) -> "Session | None":
        return self._scope.session()

    def parent(self) -> "Session | None":
        return self._scope.parent()

    def outranks(self, lingering: Scope) -> bool:
        return lingering is self._displaced


def _scope_to_pass_on() -> Scope | None:
    scope = current_scope()
    while isinstance(scope, _Errand):
        scope = scope._scope
    return scope if scope and scope._session and scope._session.client.follow_threads else None


@cache
def _wrap_threads() -> None:
    """Two first sessions at once may wrap twice, which does no harm: the inner wrapper finds nothing to do."""
    with suppress(RuntimeError):  # The interpreter is exiting, and no executor can be imported or used.
        from concurrent.futures import ThreadPoolExecutor

        for kind, name, wrap in ((ThreadPoolExecutor, "submit", _submitting), (threading.Thread, "start", _starting)):
            method = getattr(kind, name)
            setattr(kind, name, wraps(method)(wrap(method)))


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    def submit_in_session(executor: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        scope = _scope_to_pass_on()
        # That executor pickles its jobs for another interpreter.
        if scope and not any(kind.__name__ == "InterpreterPoolExecutor" for kind in type(executor).__mro__):
            step = current_step()
            function = partial(_run_job, _Errand(scope), ref(step) if step else None, function)
            # A worker that this starts will serve others too, so it inherits nothing.
            with holding(scope_var, Scope(None)):
                return submit(executor, function, *args, **options)
        return submit(executor, function, *args, **options)

    return submit_in_session


def _run_job(errand: _Errand, step: "ref[Step] | None", function: Any, /, *args: Any, **options: Any) -> Any:
    by_frame[sys._getframe()] = errand
    try:
        with holding(scope_var, errand._scope), holding(step_var, step() if step else None):
            return function(*args, **options)
    finally:
        del by_frame[sys._getframe()]


def _starting(start: Callable[..., None]) -> Callable[..., None]:
    def start_in_session(thread: threading.Thread, *args: Any, **options: Any) -> None:
        scope = _scope_to_pass_on()
        if scope and scope._session and thread.ident is None and not thread.name.startswith("brakeline-"):
            inherited = scope if isinstance(scope, _Inherited) else _Inherited(scope._session, current_step())
            _run_in(thread, inherited, closes=inherited is not scope)
        start(thread, *args, **options)

    return start_in_session


def _run_in(thread: threading.Thread, inherited: _Inherited, *, closes: bool) -> None:
    """Only the thread's first context gets the scope. Work that brings a context of its own keeps to that."""
    run, starters = thread.run, scope_var.get()

    def run_in_session(thread: threading.Thread) -> None:
        vars(thread).pop("run", None)
        if scope_var.get() in (None, starters):  # From Python 3.14, a thread can be given a context.
            scope_var.set(inherited)
        try:
            run()
        finally:
            if closes:
                inherited.close()

    # A method, because error trackers that wrap `run` call its function with the thread.
    vars(thread)["run"] = MethodType(run_in_session, thread)


def _follow_tasks() -> None:
    """For a session in an async generator: a task copies the context of whoever resumed that, which may lack it."""
    with suppress(KeyError, RuntimeError):  # No event loop is running.
        loop = sys.modules["asyncio"].get_running_loop()
        if loop.get_task_factory() is None:
            loop.set_task_factory(_make_task)


def _make_task(loop: Any, coroutine: Any, **options: Any) -> Any:
    import asyncio

    scope, frame = _scope_to_pass_on(), getattr(coroutine, "cr_frame", None)
    if not (scope and frame) or scope is scope_var.get():
        return asyncio.Task(coroutine, loop=loop, **options)
    by_frame[frame] = _Errand(scope)
    task = asyncio.Task(coroutine, loop=loop, **options)
    task.add_done_callback(lambda _: by_frame.pop(frame, None))
    return task
