"""The frame around every page. A console package adds to it in its own `chrome.py`, with `NAV` and `banners`."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from console.accounts.access import Can, can

Section = Literal["Operate", "Govern", "Money", "Settings"]
SECTIONS: tuple[Section, ...] = ("Operate", "Govern", "Money", "Settings")


@dataclass(frozen=True)
class NavEntry:
    label: str
    url_name: str
    icon: str
    section: Section
    order: int = 50
    needs: Can = Can.VIEW_SESSIONS
    everywhere: bool = False
    # A live region to show beside the label.
    counter: str = ""


@dataclass(frozen=True)
class Banner:
    text: str
    tone: Literal["info", "warn", "bad"] = "info"
    link_url: str = ""
    link_label: str = ""


class NavLink(NamedTuple):
    entry: NavEntry
    url: str
    current: bool


@cache
def _declarations() -> list[ModuleType]:
    names = (f"{app}.chrome" for app in settings.BRAKELINE_APPS if app.startswith("console."))
    return [import_module(name) for name in names if find_spec(name)]


@cache
def _entries() -> list[tuple[NavEntry, str]]:
    entries = (entry for module in _declarations() for entry in getattr(module, "NAV", ()))
    ordered = sorted(entries, key=lambda entry: (SECTIONS.index(entry.section), entry.order, entry.label))
    return [(entry, reverse(entry.url_name)) for entry in ordered]


def navigation(request: HttpRequest) -> list[NavLink]:
    """The entries that the user may open. The current one has the longest address that begins the page's."""
    allowed = [(entry, url) for entry, url in _entries() if can(request.user, entry.needs, everywhere=entry.everywhere)]
    current = max((url for _, url in allowed if request.path.startswith(url)), key=len, default=None)
    return [NavLink(entry, url, url == current) for entry, url in allowed]


def banners(request: HttpRequest) -> list[Banner]:
    return [banner for module in _declarations() if hasattr(module, "banners") for banner in module.banners(request)]
