"""The list of policies, an agent's overrides, and the history of either."""

from itertools import pairwise

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from agents.config import current_config
from agents.models import PolicyVersion, Session
from agents.policies import Outdated, history, save_policy
from brakeline.wire import MAX_ID_LENGTH
from console.accounts.access import Can, requires, visible
from console.policies.documents import changes
from console.policies.subject import Subject
from console.ui.responses import done
from ledger.errors import Refused
from ledger.models import Tenant

PAGE_SIZE = 50
TENANTS_OFFERED = 500


class NameForm(forms.Form):
    name = forms.CharField(max_length=MAX_ID_LENGTH)


class RestoreForm(forms.Form):
    """Version 0 is the state before any was saved, so restoring it removes an override."""

    restore = forms.IntegerField(min_value=0, max_value=2**31 - 1)
    version = forms.IntegerField(min_value=0)


@requires(Can.VIEW_SESSIONS)
@require_safe
def index(request: HttpRequest) -> HttpResponse:
    if (form := NameForm(request.GET)).is_valid():
        return redirect(Subject(form.cleaned_data["name"]).url())
    # Users who are bound to tenants see only the agents that those tenants have run or overridden.
    saved = visible(request.user, PolicyVersion.objects.filter(current=True))
    running = visible(request.user, Session.objects.all())
    names = {"default", *saved.values_list("agent", flat=True), *running.values_list("agent", flat=True).distinct()}
    page = Paginator(sorted(names, key=lambda name: (name.casefold(), name)), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    listed = list(page)
    latest = {each.agent: each for each in PolicyVersion.objects.filter(current=True, tenant=None, agent__in=listed)}
    counts = dict(saved.filter(agent__in=listed).exclude(tenant=None).values_list("agent").annotate(Count("id")))
    config = current_config()
    rows = [(Subject(name), config.limits_for(name, None), latest.get(name), counts.get(name, 0)) for name in listed]
    return render(request, "policies/index.html", {"page": page, "rows": rows})


@requires(Can.VIEW_SESSIONS)
@require_safe
def overrides(request: HttpRequest) -> HttpResponse:
    subject = Subject(Subject.of(request).agent)
    tenants = visible(request.user, Tenant.objects.order_by("name"), "pk")
    form = NameForm(request.GET if "name" in request.GET else None)
    if form.is_valid():
        name = form.cleaned_data["name"]
        if tenant := tenants.filter(name=name).first():
            return redirect(Subject(subject.agent, tenant).url())
        form.add_error("name", f"There is no tenant {name}.")
    form.fields["name"].label = "Tenant"
    form.fields["name"].widget.attrs |= {"list": "tenants", "autocomplete": "off"}
    current = PolicyVersion.objects.filter(agent=subject.agent, current=True).exclude(tenant=None)
    listed = visible(request.user, current).select_related("tenant").order_by("tenant__name")
    page = Paginator(listed, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "subject": subject,
        "form": form,
        "page": page,
        "rows": [(Subject(subject.agent, each.tenant), each, changes({}, each.document)) for each in page],
        "tenants": tenants.values_list("name", flat=True)[:TENANTS_OFFERED],
    }
    return render(request, "policies/overrides.html", context)


@requires(Can.VIEW_SESSIONS)
@require_safe
def versions(request: HttpRequest) -> HttpResponse:
    subject = Subject.of(request)
    page = Paginator(history(subject.agent, subject.tenant), PAGE_SIZE).get_page(request.GET.get("page"))
    listed = list(page)
    documents = [*(each.document for each in listed), subject.document_at(listed[-1].version - 1)] if listed else []
    rows = zip(listed, (changes(before, after) for after, before in pairwise(documents)), strict=True)
    context = {"subject": subject, "page": page, "rows": list(rows), "editable": subject.is_editable_by(request.user)}
    return render(request, "policies/history.html", context)


@requires(Can.EDIT_POLICIES)
@require_POST
def restore(request: HttpRequest) -> HttpResponse:
    subject, form = Subject.of(request), RestoreForm(request.POST)
    subject.require_editor(request.user)
    if not form.is_valid():
        raise BadRequest("Name the version to restore, and the one that it replaces.")
    wanted, based_on = form.cleaned_data["restore"], form.cleaned_data["version"]
    document = get_object_or_404(history(subject.agent, subject.tenant), version=wanted).document if wanted else {}
    comment = f"Restored version {wanted}" if wanted else ""
    try:
        actor = request.user.get_username()
        save_policy(subject.agent, document, tenant=subject.tenant, actor=actor, comment=comment, based_on=based_on)
    except Refused as error:
        outdated = isinstance(error, Outdated)
        messages.error(
            request, f"Nothing was changed. {'Someone saved a newer version.' if outdated else error.detail}"
        )
        return redirect(subject.url("policy-history"))
    if wanted:
        return done(request, f"Version {wanted} applies again.", to=subject.url("policy-history"))
    return done(request, "The override is removed.", to=Subject(subject.agent).url("policy-overrides"))
