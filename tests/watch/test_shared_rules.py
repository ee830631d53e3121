"""Settings of the rules for caps, hosts and providers."""

from datetime import date

import pytest

from agents.config import current_config
from agents.hosts.limits import set_limit
from agents.rules.traffic.limits import HostLimits
from agents.watch import shared, unbooked
from ledger.clock import MINUTE_MS
from ledger.models import AuditEntry, Tenant
from ledger.reconciliation.comparison import Gap
from tests.policies.test_api import api

__all__ = ["api"]

PAGE = "/policies/alert-rules/"


def raised(gate):
    return sorted((alert.tenant and alert.tenant.name, alert.severity, alert.status) for alert in gate.watch())


def test_a_tenant_follows_the_installation_in_what_it_leaves_out(gate, api):
    assert api("PUT", "alert-rules", {"cap_percent": 50, "cap_severity": "info"})["host_percent"] == 80
    assert api("PUT", "tenants/globex/alert-rules", {"cap_severity": "critical"}) == {"cap_severity": "critical"}
    api("PUT", "tenants/quiet/alert-rules", {"cap_severity": "off"})
    for tenant in ("acme", "globex", "quiet"):
        gate.caps("1", tenant=tenant)
        gate.report("0.49", tenant=tenant)
        assert tenant not in [name for name, *_ in raised(gate)]
        gate.report("0.01", tenant=tenant)
    assert raised(gate) == [("acme", 1, "open"), ("globex", 3, "open")]
    api("PUT", "alert-rules", {})
    gate.now_ms += MINUTE_MS
    assert {status for *_, status in raised(gate)} == {"resolved"}


@pytest.mark.parametrize(("severity", "alerts"), [("warning", [("acme", 2, "open")]), ("off", [])])
def test_a_cap_that_refuses_below_its_warning_is_reached_for_as_long_as_it_is_full(gate, api, severity, alerts):
    api("PUT", "alert-rules", {"cap_percent": 95, "cap_reached_severity": severity})
    gate.caps("1")
    gate.report("0.85")
    assert gate.check(usd="0.20").verdict == "stop"
    gate.watch()
    gate.now_ms += 5 * MINUTE_MS
    assert raised(gate) == alerts


@pytest.mark.parametrize(("severity", "alerts"), [("critical", [("acme", 3, "open")]), ("off", [])])
def test_a_hosts_share_and_severity(gate, api, severity, alerts):
    api("PUT", "tenants/acme/alert-rules", {"host_percent": 20, "host_severity": severity})
    set_limit("host", Tenant.objects.get(), "stats.example", HostLimits(per_day=10), actor="test")
    gate.call("http", "stats.example")
    assert raised(gate) == []
    gate.call("http", "stats.example")
    assert raised(gate) == alerts


@pytest.mark.parametrize(
    ("settings", "severities"),
    [
        ({"provider_gap_usd": "40", "provider_gap_severity": "critical"}, [3]),
        ({"provider_gap_usd": "40.01"}, []),
        ({"provider_gap_severity": "off"}, []),
    ],
)
def test_a_provider_gaps_size_and_severity(gate, api, monkeypatch, settings, severities):
    api("PUT", "alert-rules", settings)
    monkeypatch.setattr(unbooked, "missing_spend", lambda: [Gap("openai", date(2027, 1, 14), 40 * 10**9, ["gpt-4o"])])
    unbooked.watch_providers(current_config(), gate.now_ms)
    assert [alert.severity for alert in gate.watch()] == severities


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("alert-rules", {"cap_percent": 101}),
        ("alert-rules", {"cap_action": "kill"}),
        ("alert-rules", {"provider_gap_usd": "0.5"}),
        ("alert-rules", {"provider_gap_usd": "NaN"}),
        ("tenants/acme/alert-rules", {"provider_gap_severity": "off"}),
    ],
)
def test_a_wrong_setting_is_refused_by_name(api, path, body):
    assert [api("PUT", path, body, status=400)["field"]] == list(body)
    assert not Tenant.objects.exists()


def test_a_bound_operator_edits_only_their_tenant_and_the_log_has_the_inherited_value(gate, client_as):
    for tenant in ("acme", "globex"):
        gate.call(tenant=tenant)
    client_as().post(PAGE, {"cap_percent": "70"})
    client = client_as("operator", ["acme"])
    assert 'placeholder="70"' in client.get(f"{PAGE}?tenant=acme").text
    posted = [client.post(PAGE + query, {"cap_percent": "50"}) for query in ("", "?tenant=globex", "?tenant=acme")]
    assert [each.status_code for each in posted] == [403, 404, 302]
    assert client_as("viewer").post(f"{PAGE}?tenant=acme", {}).status_code == 403
    entry = AuditEntry.objects.get(action="alert.rules", tenant__name="acme")
    assert (entry.before["cap_percent"], entry.after["cap_percent"]) == (70, 50)


def test_a_mistake_on_the_page_is_named_and_nothing_is_saved(db, client_as):
    page = client_as().post(PAGE, {"cap_percent": "55", "provider_gap_usd": "$0.50"})
    assert (page.status_code, shared.stated(None)) == (400, {})
    assert "Expected $1 or more" in page.text and 'value="55"' in page.text


@pytest.mark.parametrize("typed", ["70%", " 70 % "])
def test_a_percentage_may_be_typed_with_its_sign(db, client_as, typed):
    assert client_as().post(PAGE, {"cap_percent": typed}).status_code == 302
    assert shared.stated(None) == {"cap_percent": 70}
