"""Refuses a library version that lacks what an adapter hooks, since setting a hook that nothing calls is no error."""

import sys
from typing import Any

from brakeline.errors import ConfigurationError


def require(library: str, target: Any, *names: str) -> None:
    """`library` is the module in whose name the error speaks."""
    for name in names:
        if not hasattr(target, name):
            owner = getattr(target, "__name__", type(target).__name__)
            raise unsupported(library, f"its {owner} has no {name}")


def unsupported(library: str, why: str) -> ConfigurationError:
    version = getattr(sys.modules.get(library), "__version__", "as installed")
    return ConfigurationError(
        f"Brakeline cannot guard {library} {version}: {why}. Upgrade both, install the version in Brakeline's"
        " constraints.txt, or guard the calls with session.step()."
    )


def library_of(target: Any, *packages: str) -> str | None:
    """Which of these packages defines the object's class, or one of its bases."""
    defining = (kind.__module__.partition(".")[0] for kind in type(target).__mro__)
    return next((package for package in defining if package in packages), None)
