"""A region is a part of a page that keeps itself current. Its address is its name and a query string."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import QueryDict
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from console.accounts.access import Can, Visitor, require, template_abilities

Loader = Callable[[Visitor, QueryDict], dict[str, Any]]


@dataclass(frozen=True)
class Region:
    """`load` may use only the viewer's role and tenants, since all who share those share one rendering.

    A change renders it again no sooner than `gap_s` after the last time; with no change, `idle_s` does.
    """

    template: str
    load: Loader
    gap_s: float
    idle_s: float


REGIONS: dict[str, Region] = {}


def region(name: str, template: str, *, gap_s: float = 0, idle_s: float = 4) -> Callable[[Loader], Loader]:
    def register(load: Loader) -> Loader:
        REGIONS[name] = Region(template, load, gap_s, idle_s)
        return load

    return register


def parse(address: str) -> tuple[Region, QueryDict]:
    name, _, query = address.partition("?")
    return REGIONS[name], QueryDict(query)


def render(address: str, user: Visitor) -> SafeString:
    require(user, Can.VIEW_SESSIONS)
    found, query = parse(address)
    return render_to_string(found.template, found.load(user, query) | template_abilities(user) | {"query": query})
