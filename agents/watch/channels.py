"""One attempt to hand a message to a destination. No error that leaves here holds any part of its address."""

import hmac
import logging
import re
import secrets
import time
from base64 import b64decode, b64encode
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

import msgspec
import requests

from agents.watch import reasons
from agents.watch.messages import Payload
from agents.watch.models import Destination, Ending
from ledger.errors import Refused
from ledger.sealing import unseal

WEBHOOK = "Signed webhook"
TIMEOUT_S = 5
_SECRET_PREFIX = "whsec_"
_NOTIFY_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}

# Apprise's log may quote an address. Only at the level DEBUG does it hold the cause of a failure.
_apprise_log = logging.getLogger("apprise")
_apprise_log.propagate = False
_apprise_log.setLevel(logging.DEBUG)
_apprise_log.addFilter(reasons.keep_only_causes)


def new_secret() -> str:
    return _SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode()


def service_of(url: str, *, signed: bool) -> str:
    """The name of what an address speaks to. Raises `Refused` if nothing could be sent to it."""
    if not signed:
        if (service := _service(url)) is None or not service.enabled:
            raise Refused(
                "Apprise cannot use this address. Check that it has every part of its service's form, such as both "
                "keys of pagerduty://IntegrationKey@ApiKey. For an address of your own, choose a signed webhook.",
                "url",
            )
        return str(service.service_name)
    try:
        requests.Request("POST", url).prepare()
        usable = urlsplit(url).scheme in ("http", "https") and not re.search(r"\s", url)
    except ValueError:
        usable = False
    if not usable:
        raise Refused("Expected an address such as https://example.com/hooks/brakeline.", "url")
    return WEBHOOK


def ending_of(url: str, *, signed: bool) -> Ending:
    """For an address that `service_of` takes. What cannot close one alert's incident alone is told of no resolution."""
    if signed:
        return Ending.MESSAGE
    service = _service(url)
    if key := _incident_key(service):
        return Ending.NONE if getattr(service, key) else Ending.INCIDENT
    return Ending.NONE if "map" in service.template_args.get("action", {}).get("values", ()) else Ending.MESSAGE


def send(destination: Destination, message_id: UUID, payload: Payload) -> str:
    """Returns why it failed, or nothing if the destination took the message."""
    url = unseal(destination.sealed_url)
    secret = destination.sealed_secret and unseal(destination.sealed_secret)
    if url is None or secret is None:
        return "Its address cannot be read, since the installation's secret key has changed. Add it again."
    return _post(url, secret, message_id, payload) if secret else _notify(url, message_id, payload)


def warm_up() -> None:
    """Apprise takes a second or more to load its services, which the first alert should not wait for."""
    if Destination.objects.filter(sealed_secret="").exists():
        _service("json://localhost")


def _post(url: str, secret: str, message_id: UUID, payload: Payload) -> str:
    """Signed as the Standard Webhooks specification says."""
    body, timestamp = msgspec.json.encode({"id": message_id} | payload), int(time.time())
    key = b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Brakeline",
        "webhook-id": str(message_id),
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    try:
        # Streamed, so that the reply's body is never read.
        with requests.post(url, body, headers=headers, timeout=TIMEOUT_S, allow_redirects=False, stream=True) as reply:
            return "" if 200 <= reply.status_code < 300 else reasons.answered(reply.status_code)
    except requests.Timeout:
        return f"It did not answer within {TIMEOUT_S} seconds."
    except requests.exceptions.SSLError:
        return reasons.BAD_TLS
    except (requests.RequestException, ValueError):
        return "It could not be reached."


def _notify(url: str, message_id: UUID, payload: Payload) -> str:
    import apprise

    if (service := _service(url)) is None:
        return "Apprise can no longer use its address."
    _aim_at_incident(service, message_id, payload)
    notifier = apprise.Apprise(service)
    kind = "success" if payload["type"] == "resolved" else _NOTIFY_TYPES[payload["severity"]]
    with notifier.notify(
        payload["text"], payload["title"], kind, body_format="text", log_level=logging.DEBUG
    ) as result:
        return "" if result else reasons.from_log(list(result.logs()))


def _incident_key(service: Any) -> str | None:
    """Where Apprise keeps the key that ties a service's messages to one incident, if it has such a key."""
    argument = service.template_args.get("dedup")
    return argument.get("alias_of", "dedup") if argument else None


def _aim_at_incident(service: Any, message_id: UUID, payload: Payload) -> None:
    """At an on-call service, a message opens an incident under its own id, and a resolution closes that."""
    if service.service_name in ("Opsgenie", "Jira") and service.action == "map":
        # Otherwise Apprise sends nothing for a test or an `info` alert, and reports success.
        service.action = "new"
    if not (key := _incident_key(service)):
        return
    if not getattr(service, key):
        setattr(service, key, payload.get("closes", str(message_id)))
    if payload["type"] == "resolved":
        # With this action, a message of the type `success` closes its incident.
        service.action = "map"
    # PagerDuty refuses a summary of over 1,024 characters, and a split one would be several events.
    service.overflow_mode = "truncate"
    if service.service_name == "Pager Duty":
        service.click = service.click or payload["text"].rpartition("\n")[2]


def _service(url: str) -> Any:
    import apprise

    # With no folder allowed, an address cannot name one of the server's files as its template or key.
    asset = apprise.AppriseAsset(allow_path=[], http_redirects=False, async_mode=False)
    asset.app_id = asset.app_desc = "Brakeline"
    return apprise.Apprise.instantiate(url, asset=asset)
