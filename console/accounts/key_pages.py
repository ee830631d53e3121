"""The API keys page: create, rotate, revoke. An admin bound to tenants handles only those tenants' keys."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from agents import keys
from agents.models import ApiKey, KeyRole
from console.accounts.access import Can, Visitor, requires, tenant_ids, visible
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.tenants import typed_tenant

PAGE_SIZE = 100


class KeyForm(forms.Form):
    name = forms.CharField(max_length=200, help_text="What the key is for, such as support-bot.")
    role = forms.ChoiceField(choices=KeyRole.choices, initial=KeyRole.AGENT)
    tenant = forms.CharField(required=False, max_length=200, help_text="Leave empty for a key that names its tenant.")

    def __init__(self, user: Visitor, data: QueryDict | None) -> None:
        super().__init__(data, label_suffix="")
        if tenant_ids(user) is not None:
            names = visible(user, Tenant.objects.order_by("name"), "pk").values_list("name", flat=True)
            self.fields["tenant"] = forms.ChoiceField(choices=[(name, name) for name in names])


def _keys_of(request: HttpRequest) -> QuerySet[ApiKey]:
    return visible(request.user, ApiKey.objects.select_related("tenant"))


def _create_and_show(
    request: HttpRequest, role: str, tenant: Tenant | None, name: str, replaces: ApiKey | None = None
) -> HttpResponse:
    secret = keys.create_key(role, tenant, name, request.user.get_username())
    url = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
    context = {
        "secret": secret,
        "name": name,
        "role": role,
        "replaces": replaces,
        "variables": f"export BRAKELINE_URL={url}\nexport BRAKELINE_API_KEY={secret}",
    }
    return render(request, "accounts/new_key.html", context)


@requires(Can.ADMINISTER)
@require_http_methods(["GET", "HEAD", "POST"])
def index(request: HttpRequest) -> HttpResponse:
    form = KeyForm(request.user, request.POST or None)
    if form.is_valid():
        name, role, tenant = (form.cleaned_data[field] for field in ("name", "role", "tenant"))
        try:
            return _create_and_show(request, role, typed_tenant(tenant) if tenant else None, name)
        except Refused as error:
            form.add_error("tenant", str(error))
    rows = _keys_of(request).order_by(F("revoked_ms").desc(nulls_first=True), "-id")
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "accounts/keys.html", {"form": form, "page": page})


@requires(Can.ADMINISTER)
@require_POST
def rotate(request: HttpRequest, pk: int) -> HttpResponse:
    """The old key works until it is revoked, so that agents move over without a refused call."""
    old = get_object_or_404(_keys_of(request), pk=pk, revoked_ms=None)
    return _create_and_show(request, old.role, old.tenant, old.name, replaces=old)


@requires(Can.ADMINISTER)
@require_POST
def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    key = get_object_or_404(_keys_of(request), pk=pk)
    if key.revoked_ms is None:
        keys.revoke_key(key, request.user.get_username())
    messages.success(request, f"The key {key.prefix}… is revoked.")
    return redirect("accounts:keys")
