from django.contrib.auth.decorators import login_not_required
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, generate_latest

from agents.api.views import authenticate, problem_response
from agents.models import KeyRole
from console.metrics.families import Collector
from ledger.errors import Refused

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

_registry = CollectorRegistry()
_registry.register(Collector())


@require_safe
@login_not_required
def scrape(request: HttpRequest) -> HttpResponse:
    try:
        if authenticate(request, (KeyRole.METRICS, KeyRole.ADMIN)).tenant_id is not None:
            raise Refused("This key is bound to a tenant, and the metrics concern them all", status=403)
        return HttpResponse(generate_latest(_registry), _TEXT_FORMAT)
    except Refused as error:
        return problem_response(error)
    except (OperationalError, InterfaceError):
        return problem_response(Refused("The database is busy or unavailable. Try again shortly.", status=503))
