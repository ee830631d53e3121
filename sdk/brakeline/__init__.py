"""Brakeline's SDK: asks the console before each call that an agent makes, and reports how it ended."""

from brakeline._context import carry, current_session, current_step
from brakeline._version import __version__
from brakeline.client import AsyncClient, Client
from brakeline.errors import BadKey, BrakelineError, ConfigurationError, Refused, Rejected, Skipped, Stopped, find_stop
from brakeline.integrations import guard
from brakeline.outage import Allowance
from brakeline.session import Session
from brakeline.step import Step
from brakeline.tools import tool
from brakeline.wire import Estimate, Usage

__all__ = [
    "Allowance",
    "AsyncClient",
    "BadKey",
    "BrakelineError",
    "Client",
    "ConfigurationError",
    "Estimate",
    "Refused",
    "Rejected",
    "Session",
    "Skipped",
    "Step",
    "Stopped",
    "Usage",
    "__version__",
    "carry",
    "current_session",
    "current_step",
    "find_stop",
    "guard",
    "tool",
]
