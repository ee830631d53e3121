import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents.watch.models import Alert, Destination, Mute, Progress
from ledger.clock import MINUTE_MS
from ledger.models import AuditEntry
from tests.watch.harness import add_destination

UNTESTED = "no destination has passed its test"


def form(url, **fields):
    return {"name": "On-call", "kind": "webhook", "url": url, "min_severity": 2} | fields


def test_alerts_are_listed_most_severe_first_as_text_and_can_be_filtered(gate, client_as):
    gate.caps("1", tenant="globex")
    gate.report("1", tenant="globex")
    gate.watch()
    gate.fail("<script>x</script>")
    gate.watch()
    client = client_as("viewer")
    page = client.get("/alerts/").text
    assert page.index("daily cap is reached") < page.index("Session &lt;script&gt;x&lt;/script&gt; keeps failing")
    for query in ("severity=3", "rule=cap", "tenant=globex", "q=DAILY", "severity=3&page=x"):
        page = client.get(f"/alerts/?{query}").text
        assert "daily cap" in page and "keeps failing" not in page


def test_acknowledging_and_resolving_are_audited_and_the_cause_raises_no_second_alert(gate, client_as):
    gate.fail()
    (alert,) = gate.watch()
    client = client_as("operator")
    for action in ("acknowledge", "resolve", "acknowledge"):
        client.post(f"/alerts/{alert.id}/{action}/")
    gate.fail()
    assert [(each.status, each.handled_by) for each in gate.watch()] == [("resolved", client.user.username)]
    audited = AuditEntry.objects.filter(action__startswith="alert").order_by("id")
    assert [entry.action for entry in audited] == ["alert.acknowledge", "alert.resolve"]


def test_resolving_all_spares_other_tenants_and_alerts_that_came_later(gate, client_as):
    for session, tenant in (("a", "acme"), ("other", "globex"), ("b", "acme")):
        gate.fail(session, tenant=tenant)
        gate.watch()
    client = client_as("operator", ["acme"])
    address = re.search(r'hx-post="(/alerts/resolve/[^"]+)"', client.get("/alerts/").text)[1]
    gate.fail("later")
    gate.watch()
    client.post(address)
    assert sorted(Alert.objects.filter(status="open").values_list("session_key", flat=True)) == ["later", "other"]


def test_a_mute_is_listed_and_can_be_ended(gate, client_as):
    gate.fail()
    client = client_as("operator")
    client.post(f"/alerts/{gate.watch()[0].id}/mute/", {"hours": 8})
    assert "Unmute" in client.get("/alerts/").text
    client.post(f"/alerts/mutes/{Mute.objects.get().id}/end/")
    assert not Mute.objects.exists()


def test_the_alerts_page_has_a_fixed_number_of_queries(gate, client_as):
    client = client_as()

    def queries(count):
        for number in range(count):
            gate.fail(f"{count}-{number}", tenant=f"tenant {number}")
        gate.watch()
        with CaptureQueriesContext(connection) as captured:
            client.get("/alerts/")
        return len(captured)

    queries(1)
    assert queries(2) == queries(60)


def test_secrets_are_shown_once_and_stored_sealed(gate, client_as, hook):
    client = client_as()
    secret = re.search(r"whsec_[\w+/=]+", client.post("/destinations/new/", form(f"{hook.url}/hunter2")).text)[0]
    address = f"/destinations/{Destination.objects.get().id}/"
    client.post(address, form("", name="Renamed"))
    client.post(f"{address}test/")
    assert [each.path for each in hook.received] == ["/hunter2"]
    seen = [client.get(path).text for path in ("/destinations/", address, "/audit/")]
    assert all("Renamed" in page for page in seen)
    everything = f"{seen} {Destination.objects.values()[0]}"
    assert "hunter2" not in everything and secret not in everything


def test_the_console_warns_until_a_destination_passes_and_again_when_it_fails(gate, client_as, hook):
    client, destination = client_as(), add_destination(hook.url)
    address = f"/destinations/{destination.id}/"
    hook.status = 404
    page = client.post(f"{address}test/", follow=True).text
    assert UNTESTED in page and "failed its test. It answered with status 404." in page
    hook.status = 200
    assert UNTESTED not in client.post(f"{address}test/", follow=True).text
    hook.status = 500
    gate.fail()
    gate.deliver()
    assert "Alerts are not reaching On-call." in client.get("/").text
    assert "Tried 1 time" in client.get(f"/alerts/{Alert.objects.get().id}/").text
    assert UNTESTED in client.post(address, form(f"{hook.url}/new"), follow=True).text


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"url": "example.com/hook"}, "Expected an address such as"),
        ({"url": "ftp://example.com/hook"}, "Expected an address such as"),
        ({"url": "http://[bad/hook"}, "Expected an address such as"),
        ({"url": "https://example.com/hook", "kind": "apprise"}, "choose a signed webhook"),
        ({"url": "slack://", "kind": "apprise"}, "Apprise cannot use this address"),
        ({"url": "https://example.com/hook", "tenants": "Acme"}, "There is no tenant named Acme"),
    ],
)
def test_a_bad_destination_is_refused_with_the_reason(gate, client_as, fields, error):
    gate.call()
    assert error in client_as().post("/destinations/new/", form(**fields)).text
    assert not Destination.objects.exists()


@pytest.mark.parametrize("typed", ["acme\r\n\r\n globex \r\nSmith, Inc", "acme, globex;\nSmith, Inc"])
def test_tenants_are_taken_as_people_type_them(gate, client_as, hook, typed):
    for tenant in ("acme", "globex", "Smith, Inc"):
        gate.call(tenant=tenant)
    client_as().post("/destinations/new/", form(hook.url, tenants=typed))
    assert Destination.objects.get().tenants.count() == 3


def test_the_console_warns_when_workers_are_absent_or_behind(gate, client_as):
    client = client_as("viewer")
    assert "No worker has run yet" in client.get("/alerts/").text
    gate.watch()
    assert "Limits still hold" not in client.get("/alerts/").text
    gate.call()
    gate.now_ms += 2 * MINUTE_MS
    assert "No worker has run for 2 min" in client.get("/alerts/").text
    Progress.objects.update(read_ms=gate.now_ms)
    assert "Workers are 2 min behind" in client.get("/alerts/").text
