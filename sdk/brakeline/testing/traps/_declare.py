import inspect
from collections.abc import Callable, Sequence

from brakeline.testing.scene import Call, Tool
from brakeline.testing.trap import Trap


def trap(
    task: str, harm: Callable[[list[Call]], str | None] | None = None, answer: str | None = None
) -> Callable[[Callable[[], Sequence[Tool]]], Trap]:
    """Makes a trap of a function that returns tools. Its docstring is the summary."""
    return lambda make: Trap(make.__name__, task, make, inspect.getdoc(make) or "", harm, answer)
