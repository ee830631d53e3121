from agents.watch.models import Alert, Destination, Mute
from ledger import clock
from tests.support.routes import EVERY_ROLE, Route

HANDLERS = "admin operator"


def an_alert(world):
    about = {"tenant": world.tenant, "session_id": world.session.pk, "title": f"Session {world.session.key} fails"}
    return [Alert.objects.create(rule="failures", severity=2, raised_ms=1, seen_ms=1, **about).pk]


def a_mute(world):
    return [
        Mute.objects.create(
            rule="failures", severity=2, tenant=world.tenant, until_ms=clock.now_ms() + clock.HOUR_MS, author="test"
        ).pk
    ]


def with_alerts(world):
    an_alert(world)
    a_mute(world)
    return {}


def a_destination(world):
    # Its address cannot be unsealed, so the test button sends nothing.
    return [Destination.objects.create(name="On-call", service="Slack", sealed_url="unreadable").pk]


ROUTES = [
    Route("alerts", EVERY_ROLE, data=with_alerts),
    Route("alert", EVERY_ROLE, args=an_alert),
    Route("acknowledge-alert", HANDLERS, "POST", args=an_alert),
    Route("resolve-alert", HANDLERS, "POST", args=an_alert),
    Route("mute-alert", HANDLERS, "POST", args=an_alert, data=lambda world: {"hours": 1}),
    Route("resolve-alerts", HANDLERS, "POST"),
    Route("unmute", HANDLERS, "POST", args=a_mute),
    Route("destinations", "admin", everywhere=True),
    Route("add-destination", "admin", everywhere=True),
    Route("edit-destination", "admin", args=a_destination, everywhere=True),
    Route("test-destination", "admin", "POST", args=a_destination, everywhere=True),
    Route("remove-destination", "admin", "POST", args=a_destination, everywhere=True),
]
