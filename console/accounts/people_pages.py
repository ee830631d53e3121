"""The People page: invite, change access, disable."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from agents.models import ApiKey
from console.accounts import links, people
from console.accounts.access import ABILITIES, Can, requires
from console.accounts.models import Role, User
from ledger.models import Tenant

PAGE_SIZE = 100
admins_only = requires(Can.ADMINISTER, everywhere=True)


class AccessForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices, initial=Role.VIEWER)
    tenants = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 2}), help_text="One name a line. Leave empty for all tenants."
    )

    def clean_tenants(self) -> list[str]:
        """Only tenants that exist, since a slip of the keyboard would otherwise make a new one."""
        names = [line.strip() for line in self.cleaned_data["tenants"].splitlines() if line.strip()]
        known = set(Tenant.objects.filter(name__in=names).values_list("name", flat=True))
        if unknown := [name for name in names if name not in known]:
            raise ValidationError(f"There is no tenant named {', '.join(unknown)}.")
        return names


class InviteForm(AccessForm):
    username = forms.CharField(label="Name", max_length=150, help_text="For single sign-on, the e-mail address.")
    field_order = ["username"]


def _show_link(request: HttpRequest, user: User) -> HttpResponse:
    link = request.build_absolute_uri(settings.PUBLIC_URL + links.issue(request.user.get_username(), user))
    context = {"person": user, "link": link, "days": links.LIFETIME.days, "sso": bool(settings.SINGLE_SIGN_ON)}
    return render(request, "accounts/link.html", context)


@admins_only
@require_http_methods(["GET", "HEAD", "POST"])
def index(request: HttpRequest) -> HttpResponse:
    form = InviteForm(request.POST or None, label_suffix="")
    if form.is_valid():
        name, role, tenants = (form.cleaned_data[field] for field in ("username", "role", "tenants"))
        try:
            return _show_link(request, people.add(request.user.get_username(), name, role, tenants))
        except ValidationError as error:
            form.add_error(None, error)
    users = User.objects.prefetch_related("tenants").order_by("-is_active", "folded_name")
    context: dict[str, Any] = {
        "form": form,
        "page": Paginator(users, PAGE_SIZE).get_page(request.GET.get("page")),
        "roles": Role.labels,
        "abilities": [(ability.value, [ability in ABILITIES[role] for role in Role]) for ability in Can],
    }
    return render(request, "accounts/people.html", context)


@admins_only
@require_http_methods(["GET", "HEAD", "POST"])
def person(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(User, pk=pk)
    initial = {"role": user.role, "tenants": "\n".join(user.tenants.order_by("name").values_list("name", flat=True))}
    form = AccessForm(request.POST or None, initial=initial, label_suffix="")
    if form.is_valid():
        try:
            people.set_access(
                request.user.get_username(), user, form.cleaned_data["role"], form.cleaned_data["tenants"]
            )
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, f"Saved the access of {user.username}.")
            return redirect("/" if user == request.user else "accounts:people")
    keys_made = ApiKey.objects.filter(created_by=user.username, revoked_ms=None).count()
    return render(request, "accounts/person.html", {"form": form, "person": user, "keys_made": keys_made})


@admins_only
@require_POST
def set_active(request: HttpRequest, pk: int, active: bool) -> HttpResponse:
    user = get_object_or_404(User, pk=pk)
    try:
        people.set_active(request.user.get_username(), user, active)
    except ValidationError as error:
        messages.error(request, error.message)
    else:
        messages.success(request, f"{user.username} is {'enabled' if active else 'disabled, and signed out'}.")
    return redirect("accounts:people")


@admins_only
@require_POST
def new_link(request: HttpRequest, pk: int) -> HttpResponse:
    return _show_link(request, get_object_or_404(User, pk=pk, is_active=True))


@admins_only
@require_POST
def untie(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(User, pk=pk)
    people.untie(request.user.get_username(), user)
    messages.success(request, f"The next single sign-on as {user.username} takes this account.")
    return redirect("accounts:person", pk)
