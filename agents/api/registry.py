"""Declares management endpoints once, for both routing and the OpenAPI document.

Any installed app may add its own in a module named `endpoints`.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec
from django.utils.module_loading import autodiscover_modules

from agents.models import KeyRole

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Endpoint:
    """The function takes the caller's `key`, the path's ids, optional query texts, and a typed `body` if it has one."""

    method: str
    path: str
    function: Callable[..., Any]
    roles: tuple[str, ...]
    documented_body: Any

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.path))

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def query_names(self) -> list[str]:
        taken = {"key", "body", *self.pattern.groupindex}
        return [name for name in inspect.signature(self.function).parameters if name not in taken]

    @cached_property
    def decoder(self) -> "msgspec.json.Decoder[Any] | None":
        # In an untyped body a fraction can only be an amount, which must not pass through a float.
        return msgspec.json.Decoder(self.hints["body"], float_hook=str) if "body" in self.hints else None


_endpoints: list[Endpoint] = []


def endpoint(
    method: str, path: str, *, roles: tuple[str, ...] = (KeyRole.ADMIN,), documented_body: Any = None
) -> Callable[[F], F]:
    """`path` is relative to /api/v1/. A key bound to a tenant is refused unless the path names its `{tenant}`."""

    def register(function: F) -> F:
        _endpoints.append(Endpoint(method, path, function, roles, documented_body))
        return function

    return register


@cache
def all_endpoints() -> list[Endpoint]:
    autodiscover_modules("endpoints")
    return _endpoints
