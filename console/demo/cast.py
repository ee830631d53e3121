"""The demo's tenants and agents."""

from dataclasses import dataclass
from typing import Any

from agents.policies import save_policy
from console.demo import scripts
from ledger import tenants
from ledger.money import NANOS_PER_USD

ACTOR = "demo"

# Name, daily cap in dollars, time zone.
TENANTS = [
    ("demo-shop", 60, "Asia/Shanghai"),
    ("demo-bank", 120, "Europe/Amsterdam"),
    ("demo-travel", 40, "America/New_York"),
    ("demo-labs", 200, "UTC"),
]
POLICIES: dict[str, dict[str, Any]] = {
    "support-bot": {"preset": "support"},
    "researcher": {"preset": "research"},
    "coder": {"preset": "coding"},
    # Nothing stops this one but a person, so there is always something to find and kill.
    "night-support": {"mode": "shadow"},
}


@dataclass(frozen=True)
class Part:
    """An agent that runs its script again and again, each time in a new session."""

    tenant: str
    agent: str
    session_prefix: str
    script: scripts.Script
    rest_s: float
    max_calls: int = 600
    sub_agents: int = 0


HEALTHY = [
    Part("demo-shop", "support-bot", "chat", scripts.support_chat, 8),
    Part("demo-shop", "support-bot", "chat", scripts.support_chat, 15),
    Part("demo-bank", "support-bot", "chat", scripts.support_chat, 10),
    Part("demo-travel", "support-bot", "chat", scripts.support_chat, 20),
    Part("demo-bank", "researcher", "report", scripts.research, 240),
    Part("demo-labs", "researcher", "survey", scripts.research, 420, sub_agents=2),
    Part("demo-labs", "coder", "fix", scripts.coding, 180),
]
RUNAWAYS = [
    Part("demo-shop", "helpdesk", "reworded-search", scripts.reworded_search, 900),
    Part("demo-travel", "night-support", "reworded-search-shadow", scripts.reworded_search, 1800),
    Part("demo-labs", "collector", "polite-flood", scripts.polite_flood, 3600),
]


def set_up() -> None:
    for name, daily_usd, timezone in TENANTS:
        daily = daily_usd * NANOS_PER_USD
        tenants.set_caps(name, daily_cap_nanos=daily, monthly_cap_nanos=20 * daily, timezone=timezone, actor=ACTOR)
    for agent, document in POLICIES.items():
        save_policy(agent, document, actor=ACTOR)
