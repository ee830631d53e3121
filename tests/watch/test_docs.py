import json
import re

import msgspec

from agents.rules.policy import resolve
from agents.rules.watch import TenantSettings
from agents.watch import channels
from tests.support.processes import ROOT
from tests.watch.harness import add_destination

MANUAL = (ROOT / "docs/alerts.md").read_text()


def snippet(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_policy_is_valid():
    assert resolve(json.loads(snippet("json"))).watch.failures_action == "pause"


def test_a_tenants_rules_are_valid():
    assert (
        msgspec.json.decode(re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1], type=TenantSettings).cap_percent
        == 50
    )


def test_the_addresses_name_their_services():
    addresses = re.findall(r"\| `(\w+://\S+)` \|", MANUAL)
    services = [channels.service_of(address, signed=False) for address in addresses]
    assert services == ["Slack", "E-Mail", "Pager Duty", "Feishu", "DingTalk", "JSON"]


def test_the_receiver_accepts_a_real_message_and_no_altered_one(gate, hook):
    exec(snippet("python"), names := {})
    secret = add_destination(hook.url).secret
    gate.fail()
    gate.deliver()
    (message,) = hook.received
    assert names["is_genuine"](secret, message.headers, message.body)
    assert not names["is_genuine"](secret, message.headers, message.body + b" ")
