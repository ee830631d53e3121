from agents import keys
from agents.models import ApiKey
from console.accounts import people
from tests.support.routes import EVERY_ROLE, PUBLIC, Route


def a_person(world):
    return [people.add("tests", "someone", "viewer").pk]


def a_key(world):
    return [ApiKey.objects.get(sha256=keys.fingerprint(keys.create_key("agent", world.tenant))).pk]


def a_session(world):
    return [world.tenant.name, world.session.key]


ROUTES = [
    Route("accounts:sign-in", PUBLIC),
    Route("accounts:sso", PUBLIC),
    Route("accounts:sso-callback", PUBLIC),
    Route("accounts:welcome", PUBLIC, args=lambda world: ["no-such-link"]),
    Route("accounts:sign-out", EVERY_ROLE, "POST"),
    Route("accounts:password", EVERY_ROLE),
    Route("accounts:people", "admin", everywhere=True),
    Route("accounts:person", "admin", args=a_person, everywhere=True),
    Route("accounts:disable", "admin", "POST", args=a_person, everywhere=True),
    Route("accounts:enable", "admin", "POST", args=a_person, everywhere=True),
    Route("accounts:untie", "admin", "POST", args=a_person, everywhere=True),
    Route("accounts:link", "admin", "POST", args=a_person, everywhere=True),
    Route("accounts:keys", "admin"),
    Route("accounts:rotate-key", "admin", "POST", args=a_key),
    Route("accounts:revoke-key", "admin", "POST", args=a_key),
    Route("openapi", PUBLIC),
    Route("/api/v1/briefing", "key:agent key:admin"),
    Route("/api/v1/keys/peers", "key:agent"),
    *(
        Route("/api/v1/policies/{agent}", "key:admin", m, lambda world: ["bot"], everywhere=True)
        for m in ("GET", "PUT")
    ),
    *(Route("/api/v1/tenants/{tenant}", "key:admin", m, lambda world: [world.tenant.name]) for m in ("GET", "PUT")),
    *(Route("/api/v1/tenants/{tenant}/sessions/{session}", "key:admin", m, a_session) for m in ("GET", "PATCH")),
]
