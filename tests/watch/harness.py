from agents.config import current_config
from agents.watch import (
    actions,
    caps,
    delivery,
    destinations,
    hosts,
    routing,
    silence,
    surges,
    tidying,
    trips,
    unbooked,
)
from agents.watch.models import Alert, Destination, Severity
from ledger.models import Tenant
from tests.gate.harness import Harness
from tests.support.server import form_post

JOBS = (trips.watch_events, silence.watch_silence, unbooked.watch_unpriced, caps.watch_all, hosts.watch_hosts)


class Watched(Harness):
    """The gate with its watchers, run by hand on the test's clock."""

    def watch(self):
        self.work()
        config = current_config()
        for job in JOBS:
            job(config, self.now_ms)
        actions.intervene()
        tidying.resolve_outgrown(self.now_ms)
        return list(Alert.objects.order_by("id"))

    def rules(self):
        return [alert.rule for alert in self.watch()]

    def survey(self):
        surges.watch_surges(current_config(), self.now_ms)

    def use(self, tokens, session="s", model="gpt-4o", calls=1, **fields):
        usage = {"input_tokens": tokens}
        records = [{"id": next(self._ids), "kind": "llm", "name": model, "usage": usage} for _ in range(calls)]
        return self.send(session, record=records, **fields)

    def fail(self, session="s", calls=5, **fields):
        """Different tools, so that it is no loop."""
        ids = [next(self._ids) for _ in range(calls)]
        self.send(session, record=[{"id": id, "kind": "tool", "name": id, "error": True} for id in ids], **fields)

    def deliver(self):
        self.watch()
        routing.route(self.now_ms)
        for destination_id in Destination.objects.values_list("id", flat=True):
            delivery.send_due(destination_id)


def add_destination(url, name="On-call", least=Severity.WARNING, tenants=(), signed=True):
    destination = Destination(name=name, min_severity=least, console_url="https://console.example")
    chosen = Tenant.objects.filter(name__in=tenants)
    destination.secret = destinations.save(destination, chosen, url, signed=signed, actor="test")
    return destination


def add_webhook(server, url, tenant="", copies=1):
    """As an admin does."""
    form = {"name": f"Hook {tenant}", "kind": "webhook", "url": url, "min_severity": 2, "tenants": tenant}
    client = server.sign_in(server.user("admin"))
    for _ in range(copies):
        assert "whsec_" in form_post(client, "/destinations/new/", form).text
    client.close()
