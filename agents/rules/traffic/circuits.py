"""A circuit keeps calls away from a callee that is down. One caller's bad arguments hold back only that caller."""

from enum import Enum
from typing import Literal

from msgspec import Struct

from agents.rules.traffic.limits import HostLimits
from ledger.clock import MINUTE_MS

# Failures say nothing about a callee that has not been tried for this long.
MEMORY_MS = 10 * MINUTE_MS
_PROBE_POLL_MS = 500


class Health(Enum):
    ANSWERED = 0
    # The request itself may have been the cause.
    FAILED = 1
    DOWN = 2


class Circuit(Struct, array_like=True):
    """Stored by position: add fields only at the end."""

    failures: int = 0
    failed_ms: int = 0
    # The one caller whose requests may be to blame, or zero if the callee is. Nobody else is held back.
    suspect: int = 0
    opened_ms: int = 0
    open_until_ms: int = 0
    probe_until_ms: int = 0

    def failures_at(self, now_ms: int) -> int:
        return self.failures if now_ms < max(self.failed_ms, self.open_until_ms) + MEMORY_MS else 0

    def state(self, now_ms: int) -> Literal["closed", "open", "half_open"]:
        if not self.opened_ms or not self.failures_at(now_ms):
            return "closed"
        return "open" if now_ms < self.open_until_ms else "half_open"

    def holds(self, caller: int, now_ms: int) -> bool:
        return self.state(now_ms) != "closed" and self.suspect in (0, caller)


def health_of(kind: str, error: bool, status: int | None, unreachable: bool) -> Health:
    """A 4xx and a tool's own error are answers. A tool may reach many hosts, so one caller never proves it down."""
    if unreachable or status in (502, 503, 504):
        return Health.DOWN if kind == "http" else Health.FAILED
    if status:
        return Health.FAILED if status >= 500 and status not in (501, 505) else Health.ANSWERED
    return Health.FAILED if error and kind == "http" else Health.ANSWERED


def wait_ms(circuit: Circuit, caller: int, now_ms: int) -> int:
    """How long until this caller may try. Zero if the circuit is closed to it, or if its call would be the probe."""
    if not circuit.holds(caller, now_ms):
        return 0
    if now_ms < circuit.open_until_ms:
        return circuit.open_until_ms - now_ms
    return _PROBE_POLL_MS if now_ms < circuit.probe_until_ms else 0


def started(circuit: Circuit, caller: int, now_ms: int, limits: HostLimits) -> None:
    """A probe that never reports gives way to another after one more cool-down."""
    if circuit.holds(caller, now_ms):
        circuit.probe_until_ms = now_ms + limits.circuit_cool_down_s * 1000


def ended(circuit: Circuit, health: Health, caller: int, at_ms: int, limits: HostLimits) -> Circuit:
    """The circuit once a call has ended."""
    if health is Health.ANSWERED:
        return Circuit()
    if not circuit.failures_at(at_ms):
        circuit = Circuit(suspect=caller)
    if health is Health.DOWN or circuit.suspect != caller:
        circuit.suspect = 0
    circuit.failures += 1
    circuit.failed_ms = max(circuit.failed_ms, at_ms)
    if circuit.failures >= limits.circuit_failures and at_ms >= circuit.open_until_ms:
        circuit.opened_ms = circuit.opened_ms or at_ms
        circuit.open_until_ms, circuit.probe_until_ms = at_ms + limits.circuit_cool_down_s * 1000, 0
    return circuit
