import pytest
from apprise.plugins import dingtalk, feishu, opsgenie, pagerduty, slack

from ledger import clock
from tests.watch.harness import Watched
from tests.watch.receivers import Hook


@pytest.fixture
def gate(db, monkeypatch):
    harness = Watched()
    monkeypatch.setattr(clock, "now_ms", lambda: harness.now_ms)
    return harness


@pytest.fixture
def hook():
    with Hook() as receiver:
        yield receiver
        receiver.answering.set()


@pytest.fixture
def services(hook, monkeypatch):
    """Apprise's own plugins, with the services' fixed addresses turned to the loopback hook."""
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", hook.url)
    monkeypatch.setattr(feishu.NotifyFeishu, "notify_url", hook.url)
    monkeypatch.setattr(dingtalk.NotifyDingTalk, "notify_url", hook.url)
    for by_region in (pagerduty.PAGERDUTY_API_LOOKUP, opsgenie.OPSGENIE_API_LOOKUP):
        for region in by_region:
            monkeypatch.setitem(by_region, region, hook.url)
    return hook
