"""Signing in with a password or a one-time link, and changing one's password."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from console.accounts import links, throttle
from console.accounts.models import Role, User
from ledger import audit

PASSWORD_HELP = "At least 8 characters, and not a common one."


class SignInForm(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "The name or the password is wrong."}

    def clean(self) -> dict[str, Any]:
        assert self.request is not None
        if self.errors:
            return self.cleaned_data
        name = self.cleaned_data["username"]
        if not throttle.admit(self.request, name):
            raise ValidationError("Too many wrong passwords. Try again in five minutes.", code="throttled")
        cleaned = super().clean()
        throttle.forgive(self.request, name)
        return cleaned


class SignInView(auth_views.LoginView):
    form_class = SignInForm
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        refusal = self.request.session.pop("sso_refusal", "")
        return super().get_context_data(single_sign_on=bool(settings.SINGLE_SIGN_ON), refusal=refusal, **kwargs)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error("__all__", "throttled"):
            response.status_code = 429
            response["Retry-After"] = throttle.WINDOW.seconds
        return response


class PasswordForm(PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["new_password1"].help_text = PASSWORD_HELP
        self.fields["new_password2"].help_text = ""


class PasswordView(auth_views.PasswordChangeView):
    form_class = PasswordForm
    template_name = "accounts/password.html"
    success_url = "/"

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        audit.log(form.user.username, "user.password", form.user.username)
        messages.success(self.request, "Your password is changed, and your other browsers are signed out.")
        return response


class WelcomeForm(forms.ModelForm):  # type: ignore[type-arg]
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=PASSWORD_HELP,
    )

    class Meta:
        model = User
        fields = ["username"]
        widgets = {"username": forms.TextInput({"autocomplete": "username", "autofocus": True})}


@login_not_required
@require_http_methods(["GET", "POST"])
def welcome(request: HttpRequest, token: str) -> HttpResponse:
    link = links.valid(token).first()
    if link is None:
        return _spent(request)
    user = link.user or User(role=Role.ADMIN)
    if link.sets_password:
        form = WelcomeForm(request.POST or None, instance=user, label_suffix="")
        form.fields["username"].disabled = link.user is not None
        if not form.is_valid():
            return render(request, "accounts/welcome.html", {"form": form, "link": link})
        user.set_password(form.cleaned_data["password"])
    with transaction.atomic():
        if not links.valid(token).delete()[0]:
            return _spent(request)
        if link.sets_password:
            user.save(update_fields=["password"] if link.user else None)
            audit.log(user.username, "user.password" if link.user else "user.create", user.username)
    auth.login(request, user)
    return redirect(settings.LOGIN_REDIRECT_URL)


def _spent(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        messages.info(request, f"That link is used up. You are still signed in as {request.user.get_username()}.")
        return redirect(settings.LOGIN_REDIRECT_URL)
    return render(request, "accounts/link_spent.html", status=410)
