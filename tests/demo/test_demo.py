import json

from tests.support.processes import wait_for

SUMMARY = """
import json
from agents.models import Session, Step
from ledger import clock
recent = Session.objects.filter(created_ms__gt=clock.now_ms() - clock.HOUR_MS)
print(json.dumps({
    "throttled": Step.objects.filter(status=429, session__in=recent).exists(),
    "days": Step.objects.values("day").distinct().count(),
    "live": {each.agent: [each.state, each.layer, each.steps, each.stall] for each in recent},
    "halted": sorted(set(Session.objects.exclude(layer="").values_list("agent", flat=True))),
    "refused": sorted(set(Step.objects.filter(phase="skipped").values_list("session__agent", flat=True))),
}))
"""


def test_the_demo_shows_a_month_healthy_agents_and_both_runaways(new_server, open_page):
    server = new_server(command="demo")
    server.env["BRAKELINE_DATA_DIR"] = str(server.data_dir / "demo")

    def settled():
        summary = json.loads(server.python(SUMMARY))
        return (
            summary["days"] >= 30
            and summary["throttled"]
            and summary["live"].get("helpdesk", [""])[0] == "stopped"
            and summary
        )

    summary = wait_for(settled, 240)
    assert summary["live"]["helpdesk"][1] == "L1"
    state, _, _, stall = summary["live"]["night-support"]
    assert (state, stall > 3) == ("running", True)
    assert summary["live"]["collector"][2] > 3
    assert {"support-bot", "researcher", "coder"} < set(summary["live"])
    # The flood reaches its limit after four minutes, so it may or may not have yet.
    assert set(summary["halted"]) - {"collector"} == set(summary["refused"]) - {"collector"} == {"helpdesk"}
    server.run("verify")
    assert "Demo data" in open_page(server, "/").inner_text("body")
