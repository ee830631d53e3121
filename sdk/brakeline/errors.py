"""What the SDK raises."""

from brakeline.wire import Layer, Problem, Reply, State

DEFAULT_CLOSING_MESSAGE = "I had to stop before finishing this task. Please try again later, or ask a person for help."


class BrakelineError(Exception):
    """The base of every exception below."""


class ConfigurationError(BrakelineError):
    """The address or the key is missing or unusable."""


class BadKey(ConfigurationError):
    """The console refused the key: it is unknown, revoked, or not allowed for this tenant."""


class Rejected(BrakelineError):
    """The console found a check invalid. `problem` names the field."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem.field}: {self.problem.detail}" if self.problem.field else self.problem.detail


class Refused(BrakelineError):
    """A call was not allowed to run."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self.reply = reply
        self.message: str = reply.message or "Brakeline refused this call."
        self.layer: Layer | None = reply.layer
        self.rule: str | None = reply.rule
        self.state: State = reply.state

    def __str__(self) -> str:
        return self.message


class Skipped(Refused):
    """Do not run this call. Hand `message` to the model as its result, and carry on."""


class Stopped(Refused):
    """End the run. `message` is for the operator and `closing_message` for the end user."""

    @property
    def closing_message(self) -> str:
        return self.reply.closing_message or DEFAULT_CLOSING_MESSAGE


def find_stop(error: BaseException) -> Stopped | None:
    """The stop behind an exception, where a framework has wrapped it or put it in a group."""
    waiting, seen = [error], set()
    while waiting:
        candidate = waiting.pop()
        if isinstance(candidate, Stopped):
            return candidate
        if id(candidate) not in seen:
            seen.add(id(candidate))
            waiting += candidate.exceptions if isinstance(candidate, BaseExceptionGroup) else ()
            waiting += [candidate.__cause__] if candidate.__cause__ else ()
    return None
