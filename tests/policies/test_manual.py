import json
import re
import shutil
import subprocess

import pytest

from agents.rules.policy import PRESETS, CallRule, Policy
from tests.support.processes import ROOT, clean_env

MANUAL = (ROOT / "docs/policies.md").read_text()


def test_it_names_every_setting_and_preset():
    names = (*Policy.__struct_fields__, *CallRule.__struct_fields__, *PRESETS)
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_its_commands_run(embedded_server):
    env = clean_env(BRAKELINE_URL=embedded_server.url, ADMIN_KEY=embedded_server.admin_key, no_proxy="*")
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.S)).replace("\ncurl", "\necho; curl")
    printed = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True, check=True).stdout
    policy, override, effective = map(json.loads, printed.splitlines())
    assert (policy["max_tokens"], policy["max_cost_usd"], override) == (50_000, "0.50", {"max_cost_usd": "2.00"})
    assert effective == policy | override
