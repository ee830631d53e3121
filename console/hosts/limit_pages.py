"""Lists, edits and removes the limits on traffic."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import F, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agents.config import current_config
from agents.hosts.limits import limit_book, read, set_limit
from agents.hosts.models import Limit, Scope
from agents.models import ApiKey
from agents.rules.traffic.limits import ApiLimits, Rate
from console.accounts.access import Can, Visitor, can, require, requires, tenant_ids, visible
from console.hosts.forms import KeyLimitForm, LimitForm, RateForm, key_in_words
from console.hosts.readings import edit_url
from console.ui.responses import done
from ledger.models import Tenant

PAGE_SIZE = 100
_TITLES = {
    Scope.HOST: "Limits for a host",
    Scope.SHARED: "Limits for a host, for all tenants together",
    Scope.SERVICE: "Limits for each caller of a service",
    Scope.KEY: "Rate limit for an API key",
}


def _ability(scope: str) -> Can:
    return Can.ADMINISTER if scope == Scope.KEY else Can.EDIT_POLICIES


def _limits_of(user: Visitor) -> QuerySet[Limit]:
    """The limits that bear on the user's tenants. Only admins of the whole installation see those of keys."""
    rows, ids = Limit.objects.select_related("tenant"), tenant_ids(user)
    if not can(user, Can.ADMINISTER, everywhere=True):
        rows = rows.exclude(scope=Scope.KEY)
    return rows if ids is None else rows.filter(Q(tenant=None) | Q(tenant__in=ids))


@requires(Can.VIEW_SESSIONS)
@require_safe
def index(request: HttpRequest) -> HttpResponse:
    rows = _limits_of(request.user).order_by("scope", "name", F("tenant__name").asc(nulls_first=True))
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    keys = ApiKey.objects.in_bulk([row.name for row in page if row.scope == Scope.KEY])
    entries = [
        {
            "row": row,
            "name": key_in_words(keys[int(row.name)]) if row.scope == Scope.KEY else row.name,
            "limits": read(row),
            "edit_url": edit_url(row.scope, row.tenant, row.name),
            "editable": can(request.user, _ability(row.scope), everywhere=row.tenant is None),
        }
        for row in page
    ]
    default = limit_book(current_config()).for_host(None, "*")
    return render(request, "hosts/limits.html", {"tab": "limits", "page": page, "entries": entries, "default": default})


@requires(Can.EDIT_POLICIES)
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest) -> HttpResponse:
    """The query names what to edit. The form starts from the limits in force there."""
    scope, name = request.GET.get("scope", Scope.HOST), request.GET.get("name", "")
    if scope not in (Scope.HOST, Scope.SHARED, Scope.SERVICE):
        raise Http404
    require(request.user, Can.EDIT_POLICIES, everywhere=scope == Scope.SHARED)
    tenant, tenant_name = None, request.GET.get("tenant", "").replace("\0", "")
    if tenant_name:
        tenant = get_object_or_404(visible(request.user, Tenant.objects.all(), "pk"), name=tenant_name)
    book, tenant_id = limit_book(current_config()), tenant.id if tenant else None
    in_force: dict[str, Rate] = {
        Scope.HOST: book.for_host(tenant_id, name),
        Scope.SHARED: book.shared_for(name) or ApiLimits(),
        Scope.SERVICE: book.for_service(tenant_id, name),
    }
    form = LimitForm(request.user, scope, _posted(request), in_force[scope], name=name, tenant=tenant_name)
    if not form.is_valid():
        return _dialog(request, scope, form)
    return _save(request, scope, form.cleaned_data.get("tenant"), form.cleaned_data["name"], form)


@requires(Can.ADMINISTER, everywhere=True)
@require_http_methods(["GET", "HEAD", "POST"])
def edit_key(request: HttpRequest) -> HttpResponse:
    key_id = request.GET.get("key", "")
    rates = {str(each): rate for each, rate in limit_book(current_config()).keys.items()}
    form = KeyLimitForm(_posted(request), rates.get(key_id, Rate()), key=key_id)
    if not form.is_valid():
        return _dialog(request, Scope.KEY, form)
    return _save(request, Scope.KEY, None, str(form.cleaned_data["key"].id), form)


@requires(Can.EDIT_POLICIES)
@require_POST
def remove(request: HttpRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(_limits_of(request.user), pk=pk)
    require(request.user, _ability(row.scope), everywhere=row.tenant is None)
    set_limit(row.scope, row.tenant, row.name, None, actor=request.user.get_username())
    return done(request, "The limit is removed.", to=reverse("host-limits"))


def _posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def _dialog(request: HttpRequest, scope: str, form: RateForm) -> HttpResponse:
    return render(request, "hosts/edit.html", {"title": _TITLES[Scope(scope)], "form": form})


def _save(request: HttpRequest, scope: str, tenant: Tenant | None, name: str, form: RateForm) -> HttpResponse:
    set_limit(scope, tenant, name, form.limits, actor=request.user.get_username(), reason=form.cleaned_data["reason"])
    return done(request, "The limits are saved, and apply from the next request.")
