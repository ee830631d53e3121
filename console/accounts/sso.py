"""Single sign-on by OpenID Connect. The provider says who someone is; what they may do is set here, by invitation."""

import logging
from collections.abc import Mapping
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET
from joserfc.errors import JoseError
from requests import RequestException

from console.accounts.models import User, fold
from ledger import audit
from ledger.errors import Refused

logger = logging.getLogger(__name__)

PROVIDER_WAIT_S = 10
_PROVIDER_ERRORS = (AuthlibBaseError, JoseError, RequestException)


def _provider() -> Any:
    config = settings.SINGLE_SIGN_ON
    if not config:
        raise Http404
    oauth: Any = OAuth()
    return oauth.register(
        "sso",
        client_id=config["client_id"],
        client_secret=config["client_secret"],
        server_metadata_url=f"{config['issuer']}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid email profile",
            "code_challenge_method": "S256",
            "default_timeout": PROVIDER_WAIT_S,
        },
    )


def _back_to_sign_in(request: HttpRequest, reason: str) -> HttpResponse:
    request.session["sso_refusal"] = reason
    page = request.session.get("after_sso", settings.LOGIN_REDIRECT_URL)
    return redirect(reverse("accounts:sign-in", query={"next": page}))


def _provider_failed(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.warning("Single sign-on failed: %r", error)
    return _back_to_sign_in(request, "Single sign-on failed. Try again; the server's log has the reason.")


@login_not_required
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    page = request.GET.get("next", "")
    request.session["after_sso"] = page if url_has_allowed_host_and_scheme(page, None) else settings.LOGIN_REDIRECT_URL
    callback = request.build_absolute_uri(settings.PUBLIC_URL + reverse("accounts:sso-callback"))
    try:
        response: HttpResponse = provider.authorize_redirect(request, callback)
    except _PROVIDER_ERRORS as error:
        return _provider_failed(request, error)
    return response


@login_not_required
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    try:
        token = provider.authorize_access_token(request)
        if "id_token" not in token:
            raise Refused("The provider sent no ID token, so it is not set up for OpenID Connect.")
        claims = token["userinfo"]
        if _is_thin(claims) and "userinfo_endpoint" in provider.server_metadata:
            more = provider.userinfo(token=token)
            # Else it would vouch for another person or address than the ID token's.
            names = claims.keys() & {"sub", settings.SINGLE_SIGN_ON["name_claim"]}
            if all(more.get(name) == claims[name] for name in names):
                claims = {**more, **claims}
        user = _user_for(claims)
    except _PROVIDER_ERRORS as error:
        return _provider_failed(request, error)
    except Refused as refusal:
        return _back_to_sign_in(request, refusal.detail)
    page = request.session.pop("after_sso", settings.LOGIN_REDIRECT_URL)
    auth.login(request, user)
    return HttpResponseRedirect(page)


def _verified(claims: Mapping[str, Any]) -> object:
    """What the provider says of the address, or None. Microsoft Entra ID has a claim of its own for it."""
    return claims.get("email_verified", claims.get("xms_edov"))


def _is_thin(claims: Mapping[str, Any]) -> bool:
    """Some providers keep the name, or whether it is verified, out of the ID token."""
    claim = settings.SINGLE_SIGN_ON["name_claim"]
    return claim not in claims or (claim == "email" and _verified(claims) is None)


@transaction.atomic
def _user_for(claims: Mapping[str, Any]) -> User:
    """The name finds an invited person once. From then on only the subject does, so a reused address gains nothing."""
    identity = f"{claims['iss']} {claims['sub']}"
    user = User.objects.filter(sso_identity=identity).first() or _claim_invitation(claims, identity)
    if not user.is_active:
        raise Refused(f"The account {user.username} is disabled.")
    return user


def _claim_invitation(claims: Mapping[str, Any], identity: str) -> User:
    claim = settings.SINGLE_SIGN_ON["name_claim"]
    name = str(claims.get(claim, ""))
    if not name:
        raise Refused(f"The provider sent no {claim}. BRAKELINE_OIDC_NAME_CLAIM can name another claim.")
    if claim == "email" and _verified(claims) is None:
        raise Refused(
            f"The provider does not say whether {name} is verified. An admin must have it send the claim "
            "email_verified, or in Microsoft Entra ID xms_edov."
        )
    if claim == "email" and _verified(claims) not in (True, "true"):
        raise Refused(f"The provider has not verified the address {name}.")
    user = User.objects.select_for_update().filter(folded_name=fold(name)).first()
    if user is None:
        raise Refused(f"{name} has not been invited. Ask an admin to add that name under People.")
    if user.sso_identity.startswith(f"{claims['iss']} "):
        raise Refused(f"{name} belongs to another account at the provider. An admin can untie it under People.")
    user.sso_identity = identity
    user.save(update_fields=["sso_identity"])
    user.links.all().delete()
    audit.log(user.username, "user.sso", user.username, after={"identity": identity})
    return user
