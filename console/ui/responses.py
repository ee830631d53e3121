"""How a view ends an action."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh, trigger_client_event


def done(request: HttpRequest, text: str, to: str | None = None) -> HttpResponse:
    """Load the address `to`, or the current page again, and show `text` as a toast there."""
    messages.success(request, text)
    if "HX-Request" not in request.headers:
        return redirect(to or request.path)
    return HttpResponseClientRedirect(to) if to else HttpResponseClientRefresh()


def toast(text: str, response: HttpResponse | None = None, tone: str = "success") -> HttpResponse:
    """Answer htmx without leaving the page: close the dialog and show `text`. With no response, nothing is swapped."""
    return trigger_client_event(response or HttpResponse(status=204), "toast", {"text": text, "tone": tone})
