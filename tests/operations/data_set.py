"""Writes this version's data set into releases/, where test_upgrade.py holds every later version to it.

    python -m tests.operations.data_set

Run it for each release. The files of a version that has been released are never written again.
"""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from brakeline import __version__
from tests.support.processes import wait_for
from tests.support.server import Server

RELEASES = Path(__file__).parent / "releases"
SECRET_KEY = "this secret key opens nothing but the data set of the tests"
TENANT = "上海 trading"
SESSIONS = ("parent", "child", "killed", "paused", "spent", "stuck", "last month")

_OFFICE_WORK = """
from agents.controls import place_standing_order
from agents.models import StandingOrder
from ledger.models import Tenant
from ledger.statements import months
place_standing_order(StandingOrder(agent="retired", action="kill", author="ops"))
months.close(Tenant.objects.get(name={tenant!r}), {month!r}, "finance")
"""


def search(server, number):
    """One more reworded search that finds nothing. Returns its verdict."""
    check = {"id": f"q{number}", "kind": "tool", "name": "search_kb", "args": {"query": f"退款 refund {number}"}}
    verdict = server.step(TENANT, "stuck", check=check)["verdict"]
    if verdict == "allow":
        server.step(TENANT, "stuck", record=[{"id": f"q{number}", "result": {"results": []}}])
    return verdict


def _fill(server, last_month):
    def pay(session, usd, **fields):
        record = {"id": "a", "kind": "llm", "name": "gpt-4o", "cost_usd": usd, **fields.pop("record", {})}
        server.step(TENANT, session, record=[record], **fields)

    server.manage("PUT", "tenants", TENANT, daily_cap_usd="50", monthly_cap_usd="900", timezone="Asia/Shanghai")
    server.manage("PUT", "policies", "helper", preset="support", max_cost_usd="2")
    server.manage("POST", "prices", name="house-model", input_usd="2", output_usd="10")
    usage = {"input_tokens": 1000, "output_tokens": 100}
    server.step(TENANT, "parent", record=[{"id": "a", "kind": "llm", "name": "house-model", "usage": usage}])
    server.step(TENANT, "parent", record=[{"id": "b", "kind": "http", "name": "api.example.com", "status": 200}])
    pay("child", "0.25", parent="parent", agent="helper", labels={"version": "1.4"})
    pay("spent", "2.50", agent="helper")
    pay("last month", "1.10", record={"occurred_at": last_month.isoformat()}, finish=True)
    for state in ("killed", "paused"):
        pay(state, "0.01")
        server.manage("PATCH", "tenants", TENANT, "sessions", state, state=state)
    while search(server, server.query("SELECT count(*) FROM agents_step")[0][0]) == "allow":
        pass
    server.step(TENANT, "open", check={"id": "a", "kind": "llm", "name": "gpt-4o", "estimate": {"cost_usd": "0.60"}})
    server.python(_OFFICE_WORK.format(tenant=TENANT, month=f"{last_month:%Y-%m}"))
    wait_for(lambda: server.session(TENANT, "spent")["state"] == "stopped", 120)
    wait_for(lambda: server.query("SELECT 1 FROM spend_summary"), 120)


def figures(server):
    kept = ("state", "steps", "tokens", "spent_usd", "held_usd")
    return {name: [server.session(TENANT, name)[field] for field in kept] for name in SESSIONS}


def write(folder):
    now = datetime.now(UTC)
    last_month = now.replace(day=1) - timedelta(15)
    with tempfile.TemporaryDirectory() as scratch, Server(scratch, BRAKELINE_SECRET_KEY=SECRET_KEY) as server:
        _fill(server, last_month)
        export = ["export", f"--from={last_month:%Y-%m-%d}", f"--to={now + timedelta(1):%Y-%m-%d}"]
        expected = {
            "keys": [server.agent_key, server.admin_key],
            "user": server.user(),
            "sessions": figures(server),
            "export": export,
            "exported": server.run(*export).stdout.splitlines(),
        }
        backup = folder.absolute() / f"{__version__}.backup"
        backup.unlink(missing_ok=True)
        server.run("backup", backup)
    backup.chmod(0o644)
    backup.with_suffix(".json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    write(RELEASES)
