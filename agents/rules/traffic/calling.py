"""What an agent is told when a host's limits or a circuit are in its way."""

from agents.rules.memory import Memory, Ruling
from agents.rules.quotas import MAX_SKIPS
from agents.rules.traffic import circuits
from agents.rules.traffic.buckets import Obstacle
from agents.rules.traffic.circuits import Circuit
from ledger import clock

# An agent waits this long for a callee. After that it is better told to do without.
PATIENCE_MS = 2 * clock.MINUTE_MS


def rule_on_obstacle(found: Obstacle, host: str, memory: Memory, now_ms: int) -> Ruling:
    """None of these changes the session's state: they lift by themselves."""
    until = clock.to_iso(now_ms + found.wait_ms)
    if found.reason == "per_day":
        message = f"The limit of {found.limit} is used up. It resets at {until}."
        if found.draw.rule.endswith("endpoint") and memory.quota_skips < MAX_SKIPS:
            return _skip(found.rule, message)
        return Ruling("stop", "L4", found.rule, message)
    if found.reason == "per_minute":
        return Ruling("wait", "L2", found.rule, f"The limit is {found.limit}.", found.wait_ms)
    message = f"{host} answered 429 Too Many Requests, so the next request must wait until {until}."
    if found.draw.bucket.paused_until_ms - now_ms > PATIENCE_MS and memory.quota_skips < MAX_SKIPS:
        return _skip(found.rule, message)
    return Ruling("wait", "L2", found.rule, message, min(found.wait_ms, PATIENCE_MS))


def rule_on_circuit(circuit: Circuit, name: str, caller: int, memory: Memory, now_ms: int) -> Ruling | None:
    """A wait, so that L1 alone judges a loop. Only an outage that has lasted makes callers go on without."""
    wait_ms = circuits.wait_ms(circuit, caller, now_ms)
    if not wait_ms:
        return None
    message = f"{name} has failed {circuit.failures:,} times in a row and seems to be down."
    if not circuit.suspect and now_ms + wait_ms - circuit.opened_ms > PATIENCE_MS and memory.quota_skips < MAX_SKIPS:
        return _skip("circuit_open", message)
    return Ruling("wait", "L2", "circuit_open", message, wait_ms)


def _skip(rule: str, message: str) -> Ruling:
    return Ruling("skip", "L2", rule, f"{message} Go on without this call, or tell the user.")
