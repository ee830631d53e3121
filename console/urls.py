"""Every console/<feature>/urls.py is included at the root. Pages need a sign-in unless they say otherwise."""

from collections.abc import Iterator, Sequence

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.urls import URLPattern, URLResolver, include, path
from django.views.decorators.csrf import csrf_exempt


def leaves(patterns: Sequence[URLPattern | URLResolver], namespace: str = "") -> Iterator[tuple[str, URLPattern]]:
    """Each pattern with its full name, or its route if it has no name."""
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from leaves(each.url_patterns, f"{namespace}{each.namespace}:" if each.namespace else namespace)
        else:
            yield namespace + each.name if each.name else f"/{each.pattern}", each


def keyed(resolver: URLResolver) -> URLResolver:
    """For views that check a bearer key themselves and never read a cookie."""
    for _, pattern in leaves([resolver]):
        pattern.callback = csrf_exempt(login_not_required(pattern.callback))
    return resolver


handler400 = "console.errors.bad_request"
handler403 = "console.errors.forbidden"
handler404 = "console.errors.not_found"
handler500 = "console.errors.server_error"

urlpatterns = [
    *(
        path("", include(f"console.{file.parent.name}.urls"))
        for file in sorted((settings.BASE_DIR / "console").glob("*/urls.py"))
    ),
    keyed(path("api/v1/", include("agents.api.urls"))),
]
