import pytest
from apprise.manager_plugins import NotificationManager

from agents.watch import channels, destinations, handling, resolutions, tidying
from agents.watch.models import Alert, Delivery, Destination, Severity, Status
from ledger.clock import HOUR_MS, MINUTE_MS
from tests.watch.harness import add_destination

PAGERDUTY = "pagerduty://integration@key"


def resolve(gate, **which):
    handling.mark(Alert.objects.filter(**which), Status.RESOLVED, actor="ana")
    gate.deliver()


def later(gate, ms=resolutions.GAP_MS):
    gate.now_ms += ms
    gate.deliver()


def titles(hook):
    return [each.json["title"] for each in hook.received]


def events(hook):
    return [(each.json["event_action"], each.json["dedup_key"]) for each in hook.received]


def test_only_those_who_took_an_alert_hear_once_who_resolved_it(gate, hook):
    add_destination(hook.url)
    add_destination(f"{hook.url}/pager", least=Severity.CRITICAL)
    gate.fail()
    gate.deliver()
    add_destination(f"{hook.url}/newer")
    handling.mark(Alert.objects.all(), Status.ACKNOWLEDGED, actor="bo")
    gate.deliver()
    resolve(gate)
    later(gate)
    raised, over = (each.json for each in hook.received)
    assert (over["type"], over["title"]) == ("resolved", "Resolved: Session s keeps failing")
    assert over["text"].splitlines()[:3] == ["Resolved by ana.", "Tenant: acme", "Agent: default"]
    assert (over["alert_ids"], over["alerts"][0]["resolved_by"]) == ([raised["alert"]["id"]], "ana")
    assert (raised["alert"]["resolved_at"], over["alerts"][0]["resolved_at"]) == (None, "2027-01-15T12:00:00Z")


def test_a_cause_that_passes_is_told_even_after_a_month(gate, hook):
    add_destination(hook.url)
    gate.caps("1")
    gate.report("0.80")
    gate.deliver()
    gate.now_ms += tidying.KEEP_DELIVERIES_MS + HOUR_MS
    tidying.forget_old(gate.now_ms)
    gate.deliver()
    assert hook.received[1].json["text"].startswith("Its cause has passed.")
    tidying.forget_old(gate.now_ms)
    assert Delivery.objects.get().resolution


def test_resolving_one_after_another_makes_two_messages_and_holds_back_no_alert(gate, hook):
    add_destination(hook.url)
    for number in range(120):
        gate.fail(f"s{number}")
    gate.deliver()
    ids = list(Alert.objects.values_list("id", flat=True))
    for number in range(5):
        resolve(gate, session_key=f"s{number}")
    resolve(gate)
    gate.fail("new")
    later(gate)
    assert titles(hook) == [
        "Warning: 120 alerts",
        "Resolved: Session s0 keeps failing",
        "Warning: Session new keeps failing",
        "Resolved: 119 alerts",
    ]
    assert sorted(hook.received[1].json["alert_ids"] + hook.received[3].json["alert_ids"]) == sorted(ids)


def test_pagerdutys_incident_is_closed_after_it_was_opened_and_the_closing_is_retried(gate, services):
    add_destination(PAGERDUTY, signed=False)
    services.status = 503
    gate.fail()
    gate.deliver()
    key = str(Delivery.objects.get().id)
    resolve(gate)
    for services.status in (202, 503, 202, 202):
        later(gate)
    assert events(services) == [("trigger", key)] * 2 + [("resolve", key)] * 2


def test_a_digests_incident_is_closed_by_the_last_of_its_alerts(gate, services):
    add_destination(PAGERDUTY, signed=False)
    for number in range(12):
        gate.fail(f"s{number}")
    gate.deliver()
    resolve(gate, session_key__gt="s0")
    later(gate)
    ((_, key),) = events(services)
    resolve(gate)
    later(gate)
    assert events(services) == [("trigger", key), ("resolve", key)]


def test_many_incidents_are_closed_a_few_at_a_time(gate, services, monkeypatch):
    monkeypatch.setattr(resolutions, "CLOSINGS_AT_ONCE", 3)
    add_destination(PAGERDUTY, signed=False)
    for number in range(5):
        gate.fail(f"s{number}")
    gate.deliver()
    resolve(gate)
    gate.deliver()
    assert len(services.received) == 8
    later(gate)
    assert sorted(events(services)[5:]) == sorted(("resolve", key) for _, key in events(services)[:5])


def test_a_tests_incident_is_closed_a_minute_later(gate, services):
    destinations.try_out(add_destination(PAGERDUTY, signed=False))
    gate.deliver()
    ((_, key),) = events(services)
    later(gate, MINUTE_MS)
    assert events(services) == [("trigger", key), ("resolve", key)]


@pytest.mark.parametrize("url", [f"{PAGERDUTY}?dedup=all", "opsgenie://key"])
def test_nothing_is_sent_where_it_could_close_other_alerts_incident_or_open_one(gate, services, client_as, url):
    services.reply = b'{"requestId": "1"}'
    add_destination(url, signed=False)
    gate.fail()
    gate.deliver()
    resolve(gate)
    assert (len(services.received), Delivery.objects.count()) == (1, 1)
    assert "No resolutions" in client_as().get("/destinations/").text


def test_each_of_apprises_services_with_an_incident_key_can_be_told_to_close():
    keyed = [plugin for plugin in NotificationManager().plugins() if channels._incident_key(plugin)]
    assert len(keyed) >= 10
    for plugin in keyed:
        assert channels._incident_key(plugin) in plugin.__init__.__code__.co_names
        assert "map" in plugin.template_args["action"]["values"]


def test_an_admin_turns_resolutions_off(gate, hook, client_as):
    client, address = client_as(), f"/destinations/{add_destination(hook.url).id}/"
    assert "checked" in client.get(address).text
    client.post(address, {"name": "On-call", "min_severity": 2})
    assert not Destination.objects.get().wants_resolutions
    gate.fail()
    gate.deliver()
    resolve(gate)
    assert titles(hook) == ["Warning: Session s keeps failing"]
    assert "Not sent" in client.get(f"/alerts/{Alert.objects.get().id}/").text
