"""What each release stored must mean the same to this one. Restoring builds that release's tables, then migrates."""

import csv
import json
from pathlib import Path

import pytest
from django.apps import apps
from django.conf import settings
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState

from brakeline import __version__
from tests.operations.data_set import RELEASES, SECRET_KEY, TENANT, figures, search


def test_this_version_has_a_data_set():
    assert (RELEASES / f"{__version__}.backup").exists(), "Run: python -m tests.operations.data_set"


def test_no_migration_is_missing():
    loader = MigrationLoader(None)
    with_models = {model._meta.app_label for model in apps.get_models()}
    assert with_models <= loader.migrated_apps
    assert loader.detect_conflicts() == {}
    assert MigrationAutodetector(loader.project_state(), ProjectState.from_apps(apps)).changes(loader.graph) == {}


def test_every_models_module_is_in_an_app():
    modules = [
        path for root in ("ledger", "agents", "console") for path in (settings.BASE_DIR / root).rglob("models.py")
    ]
    assert {path.parent for path in modules} <= {Path(config.path) for config in apps.get_app_configs()}


@pytest.mark.parametrize("backup", sorted(RELEASES.glob("*.backup")), ids=lambda path: path.stem)
def test_a_releases_data_set_opens_and_work_goes_on(backup, blank, database):
    expected = json.loads(backup.with_suffix(".json").read_text("utf-8"))
    for_ever = dict.fromkeys(("BRAKELINE_KEEP_PAYLOAD_DAYS", "BRAKELINE_KEEP_STEP_DAYS"), "forever")
    server = blank(database, BRAKELINE_SECRET_KEY=SECRET_KEY, **for_ever)
    server.agent_key, server.admin_key = expected["keys"]
    assert "another secret key" not in server.run("restore", backup).stdout
    exported = csv.DictReader(server.run(*expected["export"]).stdout.splitlines())
    for row, earlier in zip(exported, csv.DictReader(expected["exported"]), strict=True):
        assert row.items() >= earlier.items()

    def verdict(session, **fields):
        return server.step(TENANT, session, check={"id": "new", "kind": "llm", "name": "gpt-4o"}, **fields)["verdict"]

    with server:
        assert figures(server) == expected["sessions"]
        assert [verdict(name) for name in ("child", "killed", "paused", "spent")] == ["allow", "stop", "wait", "stop"]
        assert verdict("newcomer", agent="retired") == "stop"
        assert search(server, "again") == "skip"
        server.step(TENANT, "open", record=[{"id": "a", "cost_usd": "0.20"}])
        assert [server.session(TENANT, "open")[name] for name in ("spent_usd", "held_usd")] == ["0.20", "0.00"]
        usage = {"input_tokens": 1_000_000, "output_tokens": 0}
        server.step(TENANT, "priced", record=[{"id": "a", "kind": "llm", "name": "house-model", "usage": usage}])
        assert server.session(TENANT, "priced")["spent_usd"] == "2.00"
        admin = server.sign_in(expected["user"])
        sessions = [f"/sessions/{number}/" for (number,) in server.query("SELECT id FROM agents_session")]
        for path in ("/", "/spend/", "/statements/", "/prices/", "/policies/", "/hosts/", "/audit/", *sessions):
            assert admin.get(path, follow_redirects=True).status_code == 200, path
        server.run("verify")
