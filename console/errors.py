"""Error pages. htmx gets the reason as plain text, which it shows in a toast, and the API a problem document."""

from http import HTTPStatus

from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string


def explain(request: HttpRequest, status: int, heading: str, reason: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": reason}
        return JsonResponse(problem, status=status, content_type="application/problem+json")
    if "HX-Request" in request.headers:
        return HttpResponse(reason, "text/plain; charset=utf-8", status)
    # Without the request, so that the page needs no database.
    page = render_to_string("error.html", {"heading": heading, "reason": reason, "csrf_token": "none"})
    return HttpResponse(page, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        reason = "Set BRAKELINE_PUBLIC_URL to the address that people use, or add this name to BRAKELINE_ALLOWED_HOSTS."
        return explain(request, 400, "Unknown host name", f"The server does not answer to this host name. {reason}")
    if isinstance(exception, RequestDataTooBig | TooManyFieldsSent):
        return explain(request, 413, "Too large", "The request is too large, or has too many fields.")
    return explain(request, 400, "Bad request", "The server could not read the request.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return explain(request, 403, "Not allowed", str(exception) or "Your account may not do this.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Reload the page and try again. Behind a proxy, BRAKELINE_PUBLIC_URL must be the address in the browser."
    return explain(request, 403, "The form was not accepted", f"{advice} ({reason})")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return explain(request, 404, "Not found", "There is nothing at this address that you may see.")


def server_error(request: HttpRequest) -> HttpResponse:
    return explain(request, 500, "Something went wrong", "The server failed. Its log has the details.")
