"""No Docker engine is needed: the file is checked against the Compose schema, and its commands are run natively."""

import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import yaml

from tests.support.processes import ROOT, Process, clean_env, free_port, wait_for
from tests.support.server import BRAKELINE

TEXT = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]


def test_the_file_follows_the_compose_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "compose-spec", "docker-compose.yml"]
    assert subprocess.run(check, cwd=ROOT).returncode == 0


def test_no_secret_has_a_default_and_only_the_web_port_is_published_on_loopback():
    environments = [item for service in SERVICES.values() for item in service.get("environment", {}).items()]
    secrets = [value for name, value in environments if re.search("PASSWORD|SECRET|DATABASE_URL", name)]
    assert secrets
    assert all(re.search(r"\$\{\w+:\?", value) for value in secrets)
    assert [port for service in SERVICES.values() for port in service.get("ports", [])] == ["127.0.0.1:8000:8000"]
    assert all("healthcheck" in service for service in SERVICES.values())


def test_the_manuals_command_makes_every_required_secret_and_never_replaces_one(tmp_path):
    [command] = re.findall(r"^.* > \.env\)$", (ROOT / "docs" / "deploy.md").read_text(), re.M)
    # So that the test needs no openssl: as many digits, and others in each shell.
    command = f'openssl() {{ printf "%0$(($3 * 2))d" $$; }}; {command}'
    subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True)
    made = (tmp_path / ".env").read_text()
    assert set(re.findall(r"^(\w+)=\w{48,}$", made, re.M)) == set(re.findall(r"\$\{(\w+):\?", TEXT))
    subprocess.run(["sh", "-c", command], cwd=tmp_path)
    assert (tmp_path / ".env").read_text() == made


def test_its_commands_make_a_healthy_installation(postgres, redis, tmp_path):
    port = str(free_port())
    # Only the addresses change, from the container network's to this test's own.
    local = {
        "postgresql://brakeline:@postgres:5432/brakeline": postgres.new_database(),
        "redis://redis:6379/0": redis.new_database(),
        "0.0.0.0": "127.0.0.1",
        "8000": port,
    }
    dotenv = {"BRAKELINE_SECRET_KEY": "0123456789abcdef" * 4}

    def native(value):
        value = re.sub(r"\$\{(\w+)[^}]*\}", lambda match: dotenv.get(match[1], ""), value)
        return local.get(value, value)

    def command(words):
        assert words[0] == "brakeline"
        return [*BRAKELINE, *map(native, words[1:])]

    def run(name, words):
        return subprocess.run(command(words), **options[name], capture_output=True, text=True)

    options = {}
    with ExitStack() as stack:
        for name in ("web", "worker", "beat"):
            env = {key: native(value) for key, value in SERVICES[name]["environment"].items()}
            env = clean_env(**env, PYTHONPATH=ROOT / "sdk", BRAKELINE_DATA_DIR=tmp_path / name)
            options[name] = {"env": env, "cwd": tmp_path}
        assert run("worker", SERVICES["worker"]["healthcheck"]["test"][1:]).returncode == 1
        for name in options:
            process = Process(command(SERVICES[name]["command"]), tmp_path / f"{name}.log", **options[name])
            stack.callback(process.start().kill)
        for name in options:
            wait_for(lambda name=name: run(name, SERVICES[name]["healthcheck"]["test"][1:]).returncode == 0, 120, name)
        key = run("web", ["brakeline", "key", "create", "--role", "admin"]).stdout.strip()
        headers = {"Authorization": f"Bearer {key}", "Host": "web:8000"}
        assert httpx.put(f"http://127.0.0.1:{port}/api/v1/tenants/acme", json={}, headers=headers).status_code == 200
