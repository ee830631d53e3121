"""The traffic to each host, and to each of the team's own services."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import BooleanField, Count, ExpressionWrapper, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from agents.hosts import meters
from agents.hosts.models import Meter
from agents.models import Session
from agents.rules.traffic.circuits import MEMORY_MS
from console.accounts.access import Can, requires, visible
from console.hosts.readings import Reading, read_meters
from console.ui.charts import Chart, Series
from console.ui.responses import done
from ledger import clock
from ledger.models import Rollup, Tenant

PAGE_SIZE = 50
CHART_HOURS = 24


def _wholes(request: HttpRequest) -> QuerySet[Meter]:
    return visible(request.user, Meter.objects.filter(caller="", endpoint="").exclude(kind="key"), "account")


def _page(request: HttpRequest, rows: QuerySet[Meter]) -> Page[Meter]:
    """Trouble comes first, then the busiest."""
    since_ms = clock.now_ms() - MEMORY_MS
    troubled = ExpressionWrapper(Q(failing=True, last_ms__gte=since_ms), BooleanField())
    ranked: QuerySet[Meter] = rows.alias(troubled=troubled).order_by("-troubled", "-day", "-refused", "-used", "id")
    return Paginator(ranked, PAGE_SIZE).get_page(request.GET.get("page"))


def _today(now_ms: int) -> Q:
    """Tenants' meters that have counted on their tenant's present day."""
    today = Q(pk=None)
    for zone in Tenant.objects.values_list("timezone", flat=True).distinct():
        today |= Q(day__gte=clock.periods(now_ms, zone).day, account__in=Tenant.objects.filter(timezone=zone))
    return today


@requires(Can.VIEW_SESSIONS)
@require_safe
def index(request: HttpRequest, tab: str = "hosts") -> HttpResponse:
    kinds = Q(kind="service") if tab == "services" else Q(kind="host") | Q(kind="tool", failing=True)
    rows, search = _wholes(request).filter(kinds), _search(request)
    if search:
        tenants = Tenant.objects.filter(name__icontains=search)
        rows = rows.filter(Q(name__icontains=search) | Q(account__in=tenants))
    now_ms = clock.now_ms()
    today = _today(now_ms) & ~Q(kind="tool")
    totals = rows.aggregate(
        names=Count("name", filter=today, distinct=True),
        requests=Sum("used", filter=today, default=0),
        refusals=Sum("refused", filter=today, default=0),
        troubled=Count("id", filter=Q(failing=True, last_ms__gte=now_ms - MEMORY_MS)),
    )
    page = _page(request, rows)
    context = {"tab": tab, "search": search, "totals": totals, "page": page, "readings": read_meters(page)}
    return render(request, "hosts/index.html", context)


@requires(Can.VIEW_SESSIONS)
@require_safe
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(_wholes(request), pk=pk)
    (reading,) = read_meters([row])
    parts = Meter.objects.filter(account=row.account, kind=row.kind, name=row.name)
    context: dict[str, Any] = {"reading": reading}
    if row.kind == "service":
        callers = parts.filter(endpoint="", caller__icontains=_search(request)).exclude(caller="")
        page = _page(request, callers)
        context |= {"page": page, "callers": read_meters(page), "search": _search(request)}
        return render(request, "hosts/service.html", context)
    counted = {each.row.endpoint: each for each in read_meters(parts.filter(caller="").exclude(endpoint=""))}
    context["endpoints"] = [(each, counted.get(each.label)) for each in reading.limits.endpoints]
    context |= {"sessions": _sessions(reading), "chart": _chart(reading)}
    if not reading.tenant:
        tenants = _wholes(request).filter(kind="host", name=row.name).exclude(pk=pk)
        context["tenants"] = read_meters(tenants.order_by("-day", "-used")[:PAGE_SIZE])
    return render(request, "hosts/host.html", context)


@requires(Can.CONTROL)
@require_POST
def release(request: HttpRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(_wholes(request), pk=pk)
    meters.release(row, actor=request.user.get_username())
    return done(request, f"Calls to {row.name} may go ahead.", to=reverse("host", args=[pk]))


def _search(request: HttpRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()


def _sessions(reading: Reading) -> list[tuple[Session, int]]:
    counts = {int(session_id): count for session_id, count in reading.figures.sessions.items()}
    sessions = Session.objects.filter(id__in=counts).defer("packed_memory")
    return sorted(((each, counts[each.id]) for each in sessions), key=lambda pair: (-pair[1], -pair[0].id))


def _chart(reading: Reading) -> Chart:
    row = reading.row
    hours = [reading.today.hour_ms - back * clock.HOUR_MS for back in reversed(range(CHART_HOURS))]
    calls = Rollup.objects.filter(hour_ms__gte=hours[0], kind="tool" if row.kind == "tool" else "http", name=row.name)
    if reading.tenant:
        calls = calls.filter(tenant=reading.tenant)
    counts = [0] * CHART_HOURS
    for hour_ms, count in calls.values_list("hour_ms").annotate(Sum("calls")):
        counts[min((hour_ms - hours[0]) // clock.HOUR_MS, CHART_HOURS - 1)] += count
    return Chart("Calls by hour", hours, [Series("Calls", counts)])
