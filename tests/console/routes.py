from agents.models import StandingOrder
from console.fleet.controls import FORMS
from tests.support.routes import EVERY_ROLE, Route


def session(world):
    return [world.session.pk]


def standing_order(world):
    return [StandingOrder.objects.create(tenant=world.tenant, action="note", note="Hello", author="test").pk]


ROUTES = [
    *(Route(name, EVERY_ROLE) for name in ("fleet", "repeats", "connect", "agents", "orders")),
    Route("session", EVERY_ROLE, args=session),
    Route("steps", EVERY_ROLE, args=session),
    Route("step", EVERY_ROLE, args=lambda world: [world.session.pk, world.step.seq]),
    Route("session-export", "admin operator viewer", args=session),
    # These name their sessions in the query string. test_controls.py covers other tenants' users.
    *(Route(f"sessions-{name}", "admin operator", "POST") for name in FORMS),
    Route("place-order", "admin operator"),
    Route("lift-order", "admin operator", "POST", args=standing_order),
    Route("first-key", "admin", "POST"),
    Route("audit", "admin operator"),
]
