import gzip
import io
import json
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from brakeline import __version__
from console.backup.archive import Reader
from ledger.errors import Refused
from tests.operations.data_set import RELEASES
from tests.support.processes import wait_for
from tests.support.server import BRAKELINE

SAMPLE = RELEASES / f"{__version__}.backup"
AWKWARD = 'tab\t "quote" back\\slash \\N\n\\.\n新 😀'


def contents(path):
    """Each table's last id and rows, with JSON parsed, since PostgreSQL respells it."""

    def parsed(value):
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value

    with path.open("rb") as file:
        reader = Reader(file)
        return {
            it.table: (
                it.last_id,
                [[*map(parsed, row)] for rows in reader.pages([False] * len(it.columns)) for row in rows],
            )
            for it in reader.headings()
        }


@contextmanager
def spending(server):
    """Records a cent at a time, and yields the list of those acknowledged."""
    acknowledged, stop, key = [], Event(), server.agent_key

    def spend():
        for number in count():
            record = {"id": f"r{number}", "kind": "tool", "name": "x", "cost_usd": "0.01", "result": AWKWARD}
            status = server.post_steps({"tenant": "acme", "session": f"s{number % 7}", "record": [record]}, key)
            assert status.status_code in (200, 503)
            if status.is_success:
                acknowledged.append(number)
            if stop.wait(0.02):
                return

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(spend)
        try:
            wait_for(lambda: len(acknowledged) > 10)
            yield acknowledged
        finally:
            stop.set()
        job.result()


def test_a_running_installation_is_backed_up_and_restored(own_server, tmp_path):
    server, file = own_server, tmp_path / "nightly"
    server.sign_in(server.user())
    with spending(server) as acknowledged:
        before = len(acknowledged)
        server.run("backup", file)
        after = len(acknowledged) + 1
        later_key = server.key()
        server.step("later", "s", later_key)
        assert "--replace" in server.run("restore", file, check=False).stderr
        server.run("restore", file, "--replace")
        goal = len(acknowledged) + 10
        wait_for(lambda: len(acknowledged) > goal, 60)
    saved = contents(file)
    assert before <= len(saved["agents_step"][1]) <= after
    assert saved["django_session"][1] == []
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert server.query("SELECT name FROM ledger_tenant") == [("acme",)]
    assert server.post_steps({"tenant": "later", "session": "s"}, later_key).status_code == 401
    assert {json.loads(text) for (text,) in server.query("SELECT result FROM agents_step")} == {AWKWARD}
    server.step("acme", "dear", record=[{"id": "1", "kind": "llm", "name": "gpt-4o", "cost_usd": "6"}])
    wait_for(lambda: server.query("SELECT 1 FROM agents_session WHERE key = 'dear' AND state = 'stopped'"), 60)
    server.run("verify")


@pytest.mark.postgres
def test_moving_from_sqlite_to_postgresql_changes_no_row(blank, tmp_path):
    old, new = blank("sqlite"), blank("postgres")
    old.run("restore", SAMPLE)
    old.run("user", "create", "新 user", "--role", "viewer", "--tenant", AWKWARD)
    old.run("backup", tmp_path / "before")
    with subprocess.Popen([*BRAKELINE, "backup", "-"], env=old.env, stdout=subprocess.PIPE) as source:
        subprocess.run([*BRAKELINE, "restore", "-"], env=new.env, stdin=source.stdout, check=True)
    new.run("backup", tmp_path / "after")
    before, after = contents(tmp_path / "before"), contents(tmp_path / "after")
    # A restore adds its audit entry, and has running processes reload their configuration.
    assert after.pop("ledger_auditentry")[1][:-1] == before.pop("ledger_auditentry")[1]
    assert after.pop("ledger_installation")[1][0][2:] == before.pop("ledger_installation")[1][0][2:]
    assert after == before
    new.run("verify")


def test_a_restore_that_fails_late_changes_nothing(blank, database, tmp_path):
    server = blank(database)
    server.key(tenant="mine")
    whole = SAMPLE.read_bytes()
    text = gzip.decompress(whole)
    for problem, content in {
        "cut short": whole[:-4],
        "did not take": gzip.compress(text.replace(b'[[1,"\xe4\xb8\x8a', b'[[999,"\xe4\xb8\x8a', 1)),
        "later release": gzip.compress(text.replace(b'"migrations":[', b'"migrations":[["agents","0999_next"],', 1)),
    }.items():
        (tmp_path / "bad").write_bytes(content)
        done = server.run("restore", tmp_path / "bad", "--replace", check=False)
        assert done.returncode == 1
        assert problem in done.stderr and "Nothing was changed" in done.stderr
        assert server.query("SELECT name FROM ledger_tenant") == [("mine",)]


@pytest.mark.parametrize(
    "content",
    [b"", b"SQLite format 3\0", gzip.compress(b"{}\n"), gzip.compress(bytes(2**24))],
    ids=["empty", "sqlite", "json", "bomb"],
)
def test_another_kind_of_file_is_named_as_such(content):
    with pytest.raises(Refused, match="not a file that `brakeline backup` wrote"):
        Reader(io.BytesIO(content))


def test_a_backup_overwrites_nothing_and_leaves_no_empty_file(blank, tmp_path):
    server = blank("sqlite")
    (tmp_path / "earlier").write_text("precious")
    assert "exists" in server.run("backup", tmp_path / "earlier", check=False).stderr
    assert "nothing to back up" in server.run("backup", tmp_path / "new", check=False).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"earlier": "precious"}
