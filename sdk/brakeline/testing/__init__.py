"""Traps that show whether an agent stops. docs/testing.md is the manual.

pytest imports this package in every project that has Brakeline installed, so the names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brakeline.testing.scene import Scene
    from brakeline.testing.server import ServerUnavailable, ThrowawayServer
    from brakeline.testing.trap import Outcome, Trap
    from brakeline.testing.traps import CONTROLS, TRAPS

__all__ = ["CONTROLS", "TRAPS", "Outcome", "Scene", "ServerUnavailable", "ThrowawayServer", "Trap"]

_HOMES = {
    "CONTROLS": "traps",
    "TRAPS": "traps",
    "Outcome": "trap",
    "Trap": "trap",
    "Scene": "scene",
    "ServerUnavailable": "server",
    "ThrowawayServer": "server",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
