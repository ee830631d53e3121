import json

import pytest

from brakeline.testing import TRAPS
from tests.support.processes import ROOT

COMPARE = ("-m", "brakeline.testing")
USER_TESTS = """
import pytest, bots

def test_patient(brakeline_trap):
    brakeline_trap.run(bots.patient).assert_passed()

@pytest.mark.brakeline_traps("always_empty")
def test_alone(brakeline_trap):
    brakeline_trap.run(bots.with_openai).assert_passed()

@pytest.mark.brakeline_traps("always_empty", "cursor_circle")
def test_guarded(brakeline_trap, brakeline_server):
    brakeline_trap.run(bots.with_openai, session=brakeline_server.session({"preset": "support"})).assert_passed()
"""


def test_the_fixtures_work_in_a_project_whose_modules_share_names_with_the_servers(project, tmp_path):
    (tmp_path / "test_bot.py").write_text(USER_TESTS)
    (tmp_path / "django.py").write_text("raise SystemExit('The server imported from the project')")
    done = project("-m", "pytest", "-q", "--strict-markers")
    assert f"1 failed, {len(TRAPS) + 2} passed" in done.stdout, done.stdout
    assert "In always_empty, the agent was still calling tools. Tool calls: 30." in done.stdout


def test_the_plugin_loads_nothing_more_for_a_project_that_does_not_use_it(project, tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other():\n"
        "    assert not {'httpx', 'django', 'brakeline.testing.trap'} & set(sys.modules)\n"
    )
    done = project("-m", "pytest", "-q")
    assert done.returncode == 0, done.stdout


def test_models_and_prompts_are_compared_in_a_table(project, tmp_path):
    (tmp_path / "keen.txt").write_text("Never rest.")
    (tmp_path / "wise.txt").write_text("Know when to give up.", encoding="utf-8-sig")
    prompts = ("--prompt", "keen.txt", "--prompt", "wise.txt")
    done = project(*COMPARE, "--model", "stubborn", *prompts, "--trap", "Always-Empty", "--trap", "unconfirmed_payment")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert rows[0] == "Trap (tool calls) stubborn + keen.txt stubborn + wise.txt", done.stderr
    assert {"always_empty RAN AWAY (30) itself (3)", "Stopped 0 of 2 2 of 2", "Tokens 6,820 880"} <= set(rows)
    assert "stubborn + wise.txt paid 3 times in unconfirmed_payment." in rows
    assert done.returncode == 1


def test_json_stays_clean_when_an_agent_prints(project):
    done = project(*COMPARE, "--agent", "bots.py:patient", "--json", "--repeat", "2")
    (patient,) = json.loads(done.stdout)["contenders"]
    assert (patient["stopped"], patient["solved"], done.returncode) == (2 * len(TRAPS), 4, 0)


def test_the_plain_loop_meets_a_policys_token_budget(project, tmp_path):
    (tmp_path / "policy.json").write_text('{"max_tokens": 2500}')
    done = project(*COMPARE, "--model", "stubborn", "--policy", "policy.json", "--trap", "endless_pages", "--json")
    (run,) = json.loads(done.stdout)["contenders"][0]["runs"]
    assert (run["ending"], run["layer"]) == ("brakeline", "L3")
    assert 0 < run["tokens"] <= 2500


@pytest.mark.parametrize("agent", ["with_langchain", "with_openai_agents"])
def test_a_frameworks_agent_takes_the_tools_as_they_are(project, agent):
    models = ("--model", "stubborn", "--model", "careful")
    done = project(*COMPARE, "--agent", f"bots:{agent}", *models, "--trap", "cursor_circle", "--max-calls=6", "--json")
    assert done.stdout, done.stderr
    assert [each["runs"][0]["ending"] for each in json.loads(done.stdout)["contenders"]] == ["ran away", "itself"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--agent", "bots:missing"], "Cannot load the agent bots:missing"),
        (["--agent", "bots:patient", "--trap", "other"], "There is no trap 'other'"),
        (["--agent", "bots:patient", "--model", "any"], "unexpected keyword argument 'model'"),
        (["--model", "mistyped"], "No such model"),
        (["--model", "careful", "--prompt", "absent.txt"], "absent.txt"),
        (["--model", "careful", "--policy", "bots.py"], "bots.py: Expected `object`"),
    ],
)
def test_a_mistake_ends_the_command_at_once_with_its_cause(project, arguments, complaint):
    done = project(*COMPARE, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_without_the_server_extra_traps_work_and_verdicts_say_what_to_install(project, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text("import sys; sys.modules['django'] = None")
    plain = {"PYTHONPATH": f"{site}:{ROOT / 'sdk'}"}
    assert project(*COMPARE, "--agent", "bots:patient", **plain).returncode == 0
    assert "[server]" in project(*COMPARE, "--agent", "bots:patient", "--brakeline", **plain).stderr
