from collections.abc import Iterator

from django.http import HttpRequest

from console.demo import marker_file
from console.ui.shell import Banner


def banners(request: HttpRequest) -> Iterator[Banner]:
    if marker_file().exists():
        yield Banner("Demo data. The tenants, agents and amounts are made up, and no model is called.", "info")
