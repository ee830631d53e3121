"""A framework's tool call. It always gets a reply, even at a stop, which the next model call then meets."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from brakeline._context import session_for
from brakeline.errors import Refused, Skipped, find_stop
from brakeline.integrations._model_call import keep_for_next_call
from brakeline.session import Session
from brakeline.step import Step

_SOURCE = "framework"


class ToolCall:
    """Each framework says how a result is read and how a refusal is written."""

    # What a tool raises to wait for a person. It is called again afterwards, which is no repeat.
    postponements: tuple[type[BaseException], ...] = ()

    def __init__(self, name: str, args: Any, function: Any) -> None:
        self.name = name
        self._args = args
        self._guards_itself = hasattr(function, "brakeline_role")

    def settle(self, step: Step, result: Any) -> Any:
        """Records the result, and gives what the framework should get."""
        return shown(step, result)

    def refuse(self, refusal: Refused) -> Any:
        return refusal.message

    def run(self, call: Callable[[], Any]) -> Any:
        try:
            if (session := self._session()) is None:
                return call()
            with self._running(session.begin("tool", self.name, args=self._args, source=_SOURCE)) as step:
                return self.settle(step, call())
        except Exception as error:
            return self.refuse(_refusal_or_raise(error))

    async def arun(self, call: Callable[[], Awaitable[Any]]) -> Any:
        try:
            if (session := self._session()) is None:
                return await call()
            with self._running(await session.abegin("tool", self.name, args=self._args, source=_SOURCE)) as step:
                return self.settle(step, await call())
        except Exception as error:
            return self.refuse(_refusal_or_raise(error))

    def _session(self) -> Session | None:
        return None if self._guards_itself else session_for(f"The tool {self.name}")

    @contextmanager
    def _running(self, step: Step) -> Iterator[Step]:
        with step:
            try:
                yield step
            except Exception as error:
                keep_for_next_call(step.session, step.hint)
                if isinstance(error, self.postponements):
                    step.settle(ran=False)
                raise


def shown(step: Step, result: Any, *, error: bool = False, changeable: bool = True) -> Any:
    """Records a result, and gives it as the model should see it. A hint that it cannot hold goes separately."""
    # A step that is settled already was taken over by a guard inside the tool, which has applied the size cap.
    max_chars = sys.maxsize if step.settled else None
    step.settle(result, error=error)
    for_model = step.for_model(result, max_chars) if changeable else result
    if for_model is result:
        keep_for_next_call(step.session, step.hint)
    return for_model


def _refusal_or_raise(error: Exception) -> Refused:
    if refusal := error if isinstance(error, Skipped) else find_stop(error):
        return refusal
    raise error
