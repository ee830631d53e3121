"""Schemathesis sends what the OpenAPI document allows and what it forbids, and holds the replies to that document."""

import subprocess
import sys

import pytest

from tests.fuzz.effort import EFFORT, SEED
from tests.support.processes import clean_env

# Named one by one, so that no endpoint that calls another host is ever fuzzed. `list-prices` does.
GATE = "steps|visits"
MANAGEMENT = "briefing|corrections|hosts|installation|keys|policies|prices|reconciliation|spend|statements|tenants"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance"
)
# Random names would meet little but 404.
KNOWN = {
    "tenant": "acme",
    "session": "chat",
    "agent": "default",
    "host": "api.example.com",
    "month": "2026-01",
    "provider": "openai",
}


def settings(known):
    lists = "".join(f'[dictionaries.{name}]\nvalues = ["{value}"]\n' for name, value in known.items())
    uses = "".join(f'"path.{name}" = {{dictionary = "{name}", probability = 0.8}}\n' for name in known)
    return f"{lists}[parameters]\n{uses}"


@pytest.mark.timeout(600 * EFFORT)
def test_the_api_keeps_to_its_document(fuzzed, tmp_path):
    fuzzed.step("acme", "chat", record=[{"id": "a", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.25"}])
    (tmp_path / "schemathesis.toml").write_text(settings(KNOWN | {"prefix": fuzzed.key()[:9]}))
    runs = (
        # The gate answers a bad item of an array inside a reply of 200, which Schemathesis takes for acceptance.
        (GATE, fuzzed.agent_key, CHECKS, 20),
        (MANAGEMENT, fuzzed.admin_key, f"{CHECKS},negative_data_rejection", 6),
    )
    for paths, key, checks, examples in runs:
        options = {
            "header": f"Authorization: Bearer {key}",
            "include-path-regex": f"^/api/v1/({paths})(/|$)",
            "checks": checks,
            # The coverage phase tries every bound of every field, which takes minutes.
            "phases": "fuzzing" if EFFORT == 1 else "coverage,fuzzing",
            "max-examples": examples * EFFORT,
            "seed": SEED,
            "generation-database": "none",
            "request-timeout": 30,
            "max-redirects": 0,
            "suppress-health-check": "all",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{fuzzed.url}/api/v1/openapi.json"]
        command += [f"--{name}={value}" for name, value in options.items()]
        done = subprocess.run(command, cwd=tmp_path, env=clean_env(NO_PROXY="*"), capture_output=True, text=True)
        print(done.stdout, done.stderr)
        assert done.returncode == 0
