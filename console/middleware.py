import logging
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponseBase, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from console.errors import explain
from ledger.errors import Refused

logger = logging.getLogger(__name__)

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class BrowserPolicyMiddleware(MiddlewareMixin):
    """Pages show text that agents fetched from anywhere, so no inline script or style runs and nothing is cached."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "no-store")
        return response


class PageHostMiddleware(CommonMiddleware):
    """Checks the host name for pages alone: Prometheus and other programs call by a container's address."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        return None if re.match(settings.KEYED_PATHS, request.path[1:]) else super().process_request(request)


def _database_unavailable(request: HttpRequest, error: Exception) -> HttpResponseBase:
    logger.warning("The database did not answer for a page: %s", error)
    response = explain(request, 503, "The database is not answering", "The database did not answer. Try again shortly.")
    response["Retry-After"] = 2
    return response


class ExpectedFailureMiddleware(MiddlewareMixin):
    """Bad input and a database outage are explained, where Django would answer 500."""

    def process_request(self, request: HttpRequest) -> HttpResponseBase | None:
        # PostgreSQL cannot compare text with U+0000 in it, and no stored name has one.
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return explain(request, 400, "Bad request", "The address holds the character U+0000.")
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponseBase | None:
        if isinstance(error, Refused):
            return explain(request, error.status, "That was not accepted", error.detail)
        return _database_unavailable(request, error) if isinstance(error, OperationalError | InterfaceError) else None


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def process_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase | None:
        try:
            return super().process_view(request, *args, **kwargs)
        except (OperationalError, InterfaceError) as error:
            return _database_unavailable(request, error)

    def handle_no_permission(  # type: ignore[override]
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase]
    ) -> HttpResponseBase:
        if "HX-Request" not in request.headers:
            return super().handle_no_permission(request, view_func)
        # htmx would follow a redirect and swap the sign-in page into a corner of the current one.
        page = urlsplit(request.headers.get("HX-Current-URL", "/"))._replace(scheme="", netloc="").geturl()
        return HttpResponseClientRedirect(redirect_to_login(page).url, status=401)
