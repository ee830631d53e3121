from agents.hosts.limits import set_limit
from agents.hosts.models import Limit, Meter, Scope
from agents.rules.traffic.limits import HostLimits
from tests.support.routes import EVERY_ROLE, Route

EDITORS = "admin operator"


def a_host(world):
    world.gate.call("http", "api.example", tenant=world.tenant.name, session=f"{world.session.key}-http")
    return [Meter.objects.get(account=world.tenant.id, name="api.example").pk]


def a_limit(world):
    set_limit(Scope.HOST, world.tenant, "api.example", HostLimits(), actor="test")
    return [Limit.objects.get().pk]


def with_traffic(world):
    a_host(world)
    a_limit(world)
    return {}


def api(path, methods, args, **options):
    return [Route(f"/api/v1/{path}", "key:admin", method, args=args, **options) for method in methods.split()]


def in_tenant(world):
    return [world.tenant.name, "api.example"]


ROUTES = [
    Route("hosts", EVERY_ROLE, data=with_traffic),
    Route("services", EVERY_ROLE),
    Route("host", EVERY_ROLE, args=a_host),
    Route("host-release", EDITORS, "POST", args=a_host),
    Route("host-limits", EVERY_ROLE, data=with_traffic),
    Route("host-limit-edit", EDITORS),
    Route("host-limit-edit", EDITORS, data=lambda world: {"scope": "shared"}, everywhere=True),
    Route("key-limit-edit", "admin", everywhere=True),
    Route("host-limit-remove", EDITORS, "POST", args=a_limit),
    *api("tenants/{tenant}/hosts/{host}", "GET PUT DELETE", in_tenant),
    *api("tenants/{tenant}/hosts/{host}/usage", "GET", in_tenant),
    *api("tenants/{tenant}/services/{service}", "GET PUT DELETE", in_tenant),
    *api("hosts/{host}", "GET PUT DELETE", lambda world: ["api.example"], everywhere=True),
    *api("hosts/{host}/shared", "GET PUT DELETE", lambda world: ["api.example"], everywhere=True),
    *api("keys/{prefix}/limit", "GET PUT", lambda world: [world.gate.key.prefix], everywhere=True),
]
