import re
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.processes import free_port, wait_for
from tests.support.server import BRAKELINE, PASSWORD, Server, form_post, unique

DATABASE = "postgresql://brakeline:hunter2@127.0.0.1:{port}/brakeline"


def refusal(server, *arguments, **options):
    done = server.run(*arguments, check=False, **options)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
    return done.stderr


def test_commands_started_together_on_a_new_installation_all_work(database, request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if database == "postgres" else None
    new = Server(tmp_path, url)
    with ThreadPoolExecutor() as pool:
        verified = pool.submit(new.run, "verify")
        made = list(pool.map(lambda _: new.run("key", "create", "--role", "agent", "--tenant", "new"), range(3)))
    assert verified.result().returncode == 0
    assert len({done.stdout for done in made if re.fullmatch(r"bl_\w+\n", done.stdout)}) == 3


def test_the_first_start_prints_a_link_and_keeps_its_files_private(new_server):
    server = new_server()
    link = wait_for(lambda: re.search(r"http://\S+/welcome/\S+", server.log))[0]
    with httpx.Client(base_url=server.url, trust_env=False) as browser:
        browser.get(link)
        form_post(browser, link, {"username": "root", "password": PASSWORD})
        server.restart()
        assert browser.get("/people/").status_code == 200
    assert server.log.count("/welcome/") == 1
    for path in (server.data_dir, server.data_dir / "secret-key", *server.data_dir.glob("*.sqlite3")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_user_created_without_a_password_gets_a_link_to_the_running_server(embedded_server):
    link = embedded_server.run("user", "create", unique(), "--role", "viewer").stdout.strip()
    assert link.startswith(embedded_server.url)
    assert "Choose your password" in embedded_server.http.get(link).text


def test_a_taken_name_and_a_weak_password_are_explained(embedded_server):
    create = ("user", "create", embedded_server.user().upper(), "--role", "viewer", "--password-stdin")
    assert "taken" in refusal(embedded_server, *create, stdin=PASSWORD)
    assert "too short" in refusal(embedded_server, *create, stdin="\n")


def test_a_second_embedded_server_on_one_data_folder_is_refused(embedded_server):
    assert "Another server is using" in refusal(embedded_server, "serve", "--port", 0)


def test_a_taken_port_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(Server(tmp_path), "serve", "--port", taken.getsockname()[1])


def test_a_worker_without_redis_is_refused(tmp_path):
    assert "BRAKELINE_REDIS_URL" in refusal(Server(tmp_path), "worker")


def test_folders_in_the_working_directory_do_not_replace_ours(tmp_path):
    for name in ("agents", "console", "ledger"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('a stranger was imported')")
    assert Server(tmp_path).key().startswith("bl_")


@pytest.mark.parametrize(
    ("variables", "fix"),
    [
        ({"DATABASE_URL": "mysql://brakeline:hunter2@db/brakeline"}, "postgresql://"),
        ({"DATABASE_URL": "postgresql://brakeline:hunter2/x@db/brakeline"}, "percent-encode"),
        ({"DATABASE_URL": "postgresql://brakeline:hunter2@db"}, "names no database"),
        ({"DATABASE_URL": DATABASE}, "Connection refused"),
        ({"REDIS_URL": "redis://127.0.0.1:{port}"}, "set both"),
        ({"DATABASE_URL": DATABASE, "REDIS_URL": "127.0.0.1:{port}"}, "redis://"),
        ({"PUBLIC_URL": "brakeline.example.com"}, "https://"),
        ({"PUBLIC_URL": "https://example.com/brakeline"}, "no path"),
        ({"SECRET_KEY": "hunter2"}, "openssl rand"),
        ({"LOG_LEVEL": "loud"}, "info, debug"),
        ({"OIDC_ISSUER": "https://sso.example.com"}, "BRAKELINE_OIDC_CLIENT_ID"),
        ({"DATA_DIR": "/dev/null/data"}, "can write to"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix_and_without_its_password(tmp_path, variables, fix):
    new = Server(tmp_path)
    new.env |= {f"BRAKELINE_{name}": value.format(port=free_port()) for name, value in variables.items()}
    message = refusal(new, "serve", "--port", 0)
    assert fix in message
    assert "hunter2" not in message


def test_help_lists_the_commands_and_touches_no_data(tmp_path):
    new = Server(tmp_path)
    listed = set(subprocess.check_output(BRAKELINE, env=new.env, text=True).split())
    assert {"serve", "demo", "worker", "beat", "key", "user", "verify", "replay"} <= listed
    assert not new.data_dir.exists()


def test_a_commands_help_has_only_its_own_options_and_migrates_nothing(tmp_path):
    new = Server(tmp_path)
    shown = new.run("export", "--help").stdout
    assert "--format" in shown and "--pythonpath" not in shown
    assert (new.data_dir / "brakeline.sqlite3").stat().st_size == 0


def test_the_deployment_check_is_clean_behind_a_tls_proxy(tmp_path):
    new = Server(tmp_path, BRAKELINE_PUBLIC_URL="https://brakeline.example.com")
    assert "no issues (0 silenced)" in new.run("manage", "check", "--deploy", "--fail-level", "WARNING").stdout
