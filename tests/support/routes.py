"""How each area's routes.py says who may use its routes. tests/platform/test_routes.py holds them to it."""

from collections.abc import Callable
from dataclasses import dataclass

EVERY_ROLE = "admin operator finance viewer"
# Needs no sign-in and no key.
PUBLIC = "public"


@dataclass(frozen=True)
class Route:
    """`name` is the URL's name, or a path such as `/api/v1/tenants/{tenant}` whose blanks `args` fills in order.
    `who` lists roles, or key roles such as `key:admin`.

    `args` and `data` are functions of a World, and may create rows. `everywhere` closes the route to users and keys
    that are bound to tenants. A route with `args` is taken to show something of `world.tenant`, and must be closed to
    other tenants' users, unless it is `shared`.
    """

    name: str
    who: str
    method: str = "GET"
    args: Callable | None = None
    data: Callable | None = None
    everywhere: bool = False
    shared: bool = False
