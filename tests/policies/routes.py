from agents.policies import save_policy
from agents.trials import job
from agents.watch import shared
from tests.support.routes import EVERY_ROLE, Route


def a_trial(world):
    trial = job.start_trial("bot", {"max_steps": 2}, tenant=world.tenant, actor="tests")
    job.advance()
    return [trial.pk]


def the_agent(world):
    save_policy("bot", {"max_steps": 9}, tenant=world.tenant, actor="tests")
    return {"agent": "bot"}


def own_alert_rules(world):
    shared.save(world.tenant, {"cap_percent": 50}, actor="tests")
    return {}


def the_tenant(world):
    return [world.tenant.name]


def an_override(world):
    return [world.tenant.name, "bot"]


OVERRIDE = "/api/v1/tenants/{tenant}/policies/{agent}"
ROUTES = [
    *(Route(name, EVERY_ROLE, data=the_agent) for name in ("policies", "policy", "policy-history", "policy-overrides")),
    Route("policy", "admin operator", "POST", everywhere=True),
    Route("policy-restore", "admin operator", "POST", data=lambda world: {"restore": 0, "version": 0}, everywhere=True),
    Route("shared-rules", EVERY_ROLE, data=own_alert_rules),
    Route("shared-rules", "admin operator", "POST", everywhere=True),
    *(Route("/api/v1/alert-rules", "key:admin", method, everywhere=True) for method in ("GET", "PUT")),
    *(Route("/api/v1/tenants/{tenant}/alert-rules", "key:admin", method, the_tenant) for method in ("GET", "PUT")),
    Route("policy-trial", "admin operator", args=a_trial),
    Route("/api/v1/policies", "key:admin", data=the_agent),
    Route("/api/v1/policies/{agent}/versions", "key:admin", args=lambda world: ["bot"], everywhere=True),
    *(Route(OVERRIDE, "key:admin", method, an_override) for method in ("GET", "PUT", "DELETE")),
    *(Route(f"{OVERRIDE}/{part}", "key:admin", args=an_override) for part in ("effective", "versions")),
]
