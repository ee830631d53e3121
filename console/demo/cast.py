"""The demo's tenants and agents."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from agents.policies import save_policy
from console.demo import scripts
from ledger import tenants
from ledger.money import NANOS_PER_USD

ACTOR = "demo"


class Tenant(NamedTuple):
    """`usual_share` is how much of its daily cap it spends on an ordinary day."""

    name: str
    daily_usd: int
    timezone: str
    usual_share: float


TENANTS = [
    Tenant("demo-shop", 30, "Asia/Shanghai", 0.7),
    Tenant("demo-bank", 60, "Europe/Amsterdam", 0.5),
    Tenant("demo-travel", 50, "America/New_York", 0.2),
    Tenant("demo-labs", 100, "UTC", 0.35),
]
POLICIES: dict[str, dict[str, Any]] = {
    "support-bot": {"preset": "support"},
    "researcher": {"preset": "research"},
    "coder": {"preset": "coding"},
    "contract-reviewer": {"max_cost_usd": "10"},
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
REWORDED_SEARCH = Part("demo-shop", "helpdesk", "reworded-search", scripts.reworded_search, 900)
POLITE_FLOOD = Part("demo-labs", "collector", "polite-flood", scripts.polite_flood, 1800)
RUNAWAYS = [
    REWORDED_SEARCH,
    POLITE_FLOOD,
    Part("demo-travel", "night-support", "overnight-search", scripts.reworded_search, 300, max_calls=400),
]


def reviewer(tenant: Tenant) -> Part:
    return Part(tenant.name, "contract-reviewer", "review", scripts.contract_review, 3600)


def set_up() -> None:
    for name, daily_usd, timezone, _ in TENANTS:
        daily = daily_usd * NANOS_PER_USD
        tenants.set_caps(name, daily_cap_nanos=daily, monthly_cap_nanos=25 * daily, timezone=timezone, actor=ACTOR)
    for agent, document in POLICIES.items():
        save_policy(agent, document, actor=ACTOR)
