import json

import pytest

from agents.watch import channels, delivery, destinations, handling, routing
from agents.watch.models import Alert, Delivery, Destination, Notice, Severity
from ledger.clock import HOUR_MS, MINUTE_MS
from ledger.errors import Refused
from tests.support.processes import free_port
from tests.watch.harness import add_destination
from tests.watch.receivers import Mailbox

LOGIN = {b"EHLO": b"250-hi\r\n250 AUTH PLAIN", b"AUTH": b"235 ok"}
HOSTILE = "<!channel> @everyone <at user_id='all'> [pay](https://x.example) &lt;@U1&gt; <b>\r\nBcc: x@x.example"


def test_a_message_says_what_happened_the_money_what_was_done_and_where(gate, hook):
    add_destination(hook.url)
    gate.policy(watch={"cost_at_usd": "2", "cost_action": "pause"})
    gate.report("2.50")
    gate.deliver()
    gate.deliver()
    (message,) = hook.received
    assert message.json["title"] == "Warning: Session s reached its threshold of $2.00"
    assert message.json["text"].splitlines() == [
        "It has spent $2.50.",
        "Tenant: acme",
        "Agent: default",
        "At stake: $2.50 spent, of a budget of $5.00.",
        "Done: The session was paused.",
        f"https://console.example/sessions/{gate.session().id}/",
    ]
    assert (message.json["id"], message.json["alert"]["at_stake_usd"]) == (message.headers["webhook-id"], "2.50")


def test_alerts_are_routed_by_tenant_and_severity(gate, hook):
    gate.caps("1", tenant="globex")
    add_destination(f"{hook.url}/all")
    add_destination(f"{hook.url}/pager", least=Severity.CRITICAL)
    add_destination(f"{hook.url}/globex", tenants=["globex"])
    gate.fail()
    gate.report("1", tenant="globex")
    gate.deliver()
    assert sorted((each.path, each.json["alert"]["rule"]) for each in hook.received) == [
        ("/all", "cap"),
        ("/all", "failures"),
        ("/globex", "cap"),
        ("/pager", "cap"),
    ]


def test_a_failed_delivery_is_retried_with_backoff_under_the_same_id(gate, hook):
    add_destination(hook.url)
    hook.status = 500
    gate.fail()
    attempts = []
    for _ in range(8):
        gate.deliver()
        attempts.append(len(hook.received))
        gate.now_ms += 1000
    assert attempts == [1, 2, 2, 3, 3, 3, 3, 4]
    assert Destination.objects.get().error == "It answered with status 500."
    hook.status = 204
    gate.now_ms += MINUTE_MS
    gate.deliver()
    assert len({(each.headers["webhook-id"], each.body) for each in hook.received}) == 1
    assert (Delivery.objects.get().state, Destination.objects.get().error) == ("sent", "")


def test_a_redirect_is_not_followed_and_a_day_of_failures_gives_up(gate, hook):
    add_destination(hook.url)
    hook.status = 307
    gate.fail()
    gate.deliver()
    gate.now_ms += delivery.GIVE_UP_MS
    gate.deliver()
    assert ([each.path for each in hook.received], Delivery.objects.get().state) == (["/", "/"], "failed")


def test_a_storm_becomes_digests_and_a_critical_alert_passes_it(gate, hook):
    add_destination(hook.url)
    for wave in range(3):
        for number in range(40):
            gate.fail(f"{wave}-{number}")
        gate.deliver()
    gate.caps("1", tenant="globex")
    gate.report("1", tenant="globex")
    gate.deliver()
    gate.now_ms += routing.DIGEST_GAP_MS
    gate.deliver()
    assert [each.json["title"] for each in hook.received] == [
        "Warning: 40 alerts",
        "Critical: Tenant globex's daily cap is reached",
        "Warning: 80 alerts",
    ]
    assert Notice.objects.filter(delivery__state="sent").count() == 121


def test_a_destination_that_comes_back_gets_everything_in_a_few_messages(gate, hook):
    destination = add_destination(hook.url)
    hook.status = 503
    for number in range(30):
        gate.fail(f"s{number}")
        gate.deliver()
        gate.now_ms += 2 * MINUTE_MS
    hook.status = 200
    assert destinations.try_out(destination) == ""
    hook.received.clear()
    gate.deliver()
    gate.deliver()
    raised = [each for each in hook.received if each.json["type"] != "resolved"]
    assert (len(raised), len(hook.received)) == (14, 15)
    assert sum(each.json.get("count", 1) for each in raised) == 30


def test_a_mute_keeps_alerts_listed_and_acting_but_unsent_until_it_ends(gate, hook):
    add_destination(hook.url, least=Severity.CRITICAL)
    gate.policy(watch={"failures_action": "pause", "failures_severity": "critical"})
    gate.fail("first")
    gate.deliver()
    handling.mute_like(Alert.objects.get(), HOUR_MS, actor="test")
    gate.fail("muted")
    gate.fail("elsewhere", tenant="globex")
    gate.deliver()
    gate.now_ms += HOUR_MS
    gate.fail("later")
    gate.deliver()
    assert [each.json["alert"]["session"] for each in hook.received] == ["first", "elsewhere", "later"]
    assert gate.session("muted").state == "paused"


def test_muting_a_caps_warning_does_not_hide_its_being_reached(gate, hook):
    add_destination(hook.url)
    gate.caps("1")
    gate.report("0.80")
    gate.deliver()
    handling.mute_like(Alert.objects.get(), HOUR_MS, actor="test")
    gate.report("0.20")
    gate.deliver()
    assert [each.json["severity"] for each in hook.received] == ["warning", "critical"]


@pytest.mark.parametrize(
    ("url", "reply"),
    [
        ("https://hooks.slack.com/services/T1/B2/C3", b"ok"),
        ("slack://T1/B2/C3?blocks=yes", b"ok"),
        ("pagerduty://integration@key", b"{}"),
        ("feishu://token", b'{"code": 0}'),
        ("dingtalk://secret@token", b'{"errcode": 0}'),
    ],
)
def test_a_sessions_name_stays_text_in_each_service(gate, services, url, reply):
    services.reply = reply
    add_destination(url, signed=False)
    gate.fail(HOSTILE)
    gate.deliver()
    (message,) = services.received
    text = json.dumps(message.json, ensure_ascii=False)
    assert "keeps failing" in text and "https://console.example/sessions/" in text
    assert [mark for mark in ("<", "@", "&lt;", "[pay]", "https://x.example", "\\nBcc") if mark in text] == []
    assert Delivery.objects.get().state == "sent"


def test_pagerduty_gets_the_severity_and_one_key_for_all_attempts(gate, services):
    add_destination("pagerduty://integration@key", signed=False)
    services.status = 429
    gate.caps("1")
    gate.report("1")
    for _ in range(2):
        gate.deliver()
        gate.now_ms += 1000
    sent = [(each.json["dedup_key"], each.json["payload"]["severity"]) for each in services.received]
    assert sent == [(str(Delivery.objects.get().id), "critical")] * 2
    assert Delivery.objects.get().error == "It answered with status 429."


def test_a_digest_fits_pagerdutys_summary_and_keeps_its_link(gate, services):
    add_destination("pagerduty://integration@key", signed=False)
    for number in range(12):
        gate.fail(f"{number} {'long ' * 30}")
    gate.deliver()
    (message,) = services.received
    assert 1000 < len(message.json["payload"]["summary"]) <= 1024
    assert message.json["links"] == [{"href": "https://console.example/alerts/"}]


def test_a_test_really_goes_to_opsgenie(db, services):
    services.reply = b'{"requestId": "1"}'
    assert destinations.try_out(add_destination("opsgenie://key", signed=False)) == ""
    assert [each.json["message"] for each in services.received] == ["Info: A test from Brakeline"]


def test_a_refusal_inside_a_200_fails_the_test(db, services):
    services.reply = b'{"errcode": 310000, "errmsg": "sign not match"}'
    assert destinations.try_out(add_destination("dingtalk://secret@token", signed=False))


def test_a_sessions_name_stays_text_in_mail(gate):
    with Mailbox() as mailbox:
        add_destination(f"mailto://127.0.0.1:{mailbox.port}?from=brakeline@a.example&to=ops@a.example", signed=False)
        gate.fail(f"退款 {HOSTILE}")
        gate.deliver()
    (mail,) = mailbox.received
    assert (mail["To"], mail["Bcc"], mail.get_content_type()) == ("ops@a.example", None, "text/plain")
    assert mail["Subject"].startswith("Warning: Session 退款 ‹!channel›")


@pytest.mark.parametrize(
    ("options", "replies", "reason"),
    [
        ("", {b"EHLO": b"250-hi\r\n250 AUTH PLAIN", b"AUTH": b"535 hunter2?"}, "the user or password (SMTP 535)."),
        ("", {}, "takes no password on this connection."),
        ("&mode=starttls", {}, "offers no STARTTLS on this port."),
        ("&mode=ssl", {}, "handshake was not accepted."),
        ("", LOGIN | {b"RCPT": b"550 no such user"}, "the sender or a recipient (SMTP 550)."),
        ("", LOGIN | {b"DATA": b"452 disk full"}, "refused the message (SMTP 452)."),
    ],
)
def test_a_failed_mail_names_its_cause(db, options, replies, reason):
    with Mailbox(replies) as mailbox:
        url = f"mailto://ops:hunter2@127.0.0.1:{mailbox.port}?from=brakeline@a.example&to=ops@a.example{options}"
        error = destinations.try_out(add_destination(url, signed=False))
    assert error.endswith(reason) and "hunter2" not in error


def test_a_sessions_name_does_not_pass_for_the_cause(gate):
    add_destination(f"json://127.0.0.1:{free_port()}", signed=False)
    gate.fail("error=404 CERTIFICATE_VERIFY_FAILED")
    gate.deliver()
    assert Delivery.objects.get().error == "It could not be reached: nothing listens on its port."


def test_a_webhooks_fields_are_exact(gate, hook):
    add_destination(hook.url)
    gate.fail(HOSTILE)
    gate.deliver()
    assert hook.received[0].json["alert"]["session"] == HOSTILE


def test_an_address_cannot_send_one_of_the_servers_files(db, tmp_path):
    (template := tmp_path / "private.json").write_text('{"blocks": [{"type": "section", "text": "private words"}]}')
    with pytest.raises(Refused):
        add_destination(f"slack://T1/B2/C3?blocks=yes&template={template}", signed=False)


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_no_error_or_log_line_holds_the_address(gate, caplog, scheme):
    add_destination(f"{scheme}://user:hunter2@127.0.0.1:{free_port()}/hunter2", signed=scheme == "http")
    gate.fail()
    gate.deliver()
    assert Delivery.objects.get().error.startswith("It could not be reached")
    assert "hunter2" not in f"{caplog.text} {Destination.objects.values()[0]} {Delivery.objects.values()[0]}"


def test_a_destination_that_never_answers_times_out(gate, hook, monkeypatch):
    monkeypatch.setattr(channels, "TIMEOUT_S", 0.1)
    hook.answering.clear()
    assert destinations.try_out(add_destination(hook.url)) == "It did not answer within 0.1 seconds."


def test_a_changed_secret_key_is_named_as_the_cause(gate, hook, settings):
    destination = add_destination(hook.url)
    settings.SECRET_KEY = "another"
    assert "secret key has changed" in destinations.try_out(destination)
