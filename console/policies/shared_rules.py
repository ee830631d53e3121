"""The editor of the alert rules for caps, hosts and providers."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from agents.policies import Document
from agents.watch import shared
from agents.watch.models import SharedRules
from console.accounts.access import Can, can, require, requires, visible
from console.policies.forms import Entry, by_alert_rule
from console.policies.inputs import field_for, shown, stated_value
from console.policies.pages import TENANTS_OFFERED
from console.policies.schema import settings_of
from console.ui.responses import done
from ledger.errors import Refused
from ledger.models import Tenant


class RulesForm(forms.Form):
    def __init__(self, tenant: Tenant | None, data: QueryDict | None) -> None:
        super().__init__(data, label_suffix="", use_required_attribute=False)
        self._settings = {path[0]: each for path, each in settings_of(shared.kind_for(tenant)).items()}
        self._origin = "Installation" if tenant else "Default"
        own, beneath = shared.stated(tenant), shared.inherited(tenant)
        for name, setting in self._settings.items():
            self.fields[name] = field_for(setting, setting.in_words(beneath[name]))
            if name in own:
                self.initial[name] = shown(setting, own[name])

    def watchers(self) -> dict[str, list[Entry]]:
        return by_alert_rule((each, Entry(self[name], self._origin)) for name, each in self._settings.items())

    def document(self) -> Document:
        given = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        return {name: stated_value(self._settings[name], value) for name, value in given.items()}


@requires(Can.VIEW_SESSIONS)
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest) -> HttpResponse:
    tenants, name = visible(request.user, Tenant.objects.order_by("name"), "pk"), request.GET.get("tenant", "")
    tenant = tenants.filter(name=name).first() if name else None
    overrides = visible(request.user, SharedRules.objects.exclude(tenant=None)).order_by("tenant__name")
    context: dict[str, Any] = {
        "subject": {"tenant": tenant},
        "tenants": tenants.values_list("name", flat=True)[:TENANTS_OFFERED],
        "overridden": overrides.values_list("tenant__name", flat=True)[:TENANTS_OFFERED],
    }
    if name and not tenant:
        return render(request, "policies/shared_rules.html", context | {"unknown": name}, status=404)
    form = RulesForm(tenant, request.POST if request.method == "POST" else None)
    if form.is_bound:
        require(request.user, Can.EDIT_POLICIES, everywhere=tenant is None)
    if form.is_valid():
        try:
            shared.save(tenant, form.document(), actor=request.user.get_username())
        except Refused as error:
            form.add_error(error.field, error.detail.removeprefix(f"{error.field}: "))
        else:
            here = reverse("shared-rules") + (f"?{urlencode({'tenant': name})}" if tenant else "")
            return done(request, "The rules are saved.", to=here)
    context |= {"watchers": form.watchers(), "editable": can(request.user, Can.EDIT_POLICIES, everywhere=not tenant)}
    return render(request, "policies/shared_rules.html", context, status=400 if form.errors else 200)
