"""Each example, run as a user runs it."""

import subprocess
import sys
from decimal import Decimal

import pytest

from tests.integrations.mock_provider import helpful
from tests.support.processes import ROOT, clean_env

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_answers_and_is_booked(embedded_server, provider, tmp_path, example):
    def spent():
        return Decimal(embedded_server.api("GET", "tenants", "acme").json().get("spent_today_usd", 0))

    before = spent()
    provider.script(helpful)
    env = clean_env(
        PYTHONPATH=ROOT / "sdk",
        BRAKELINE_URL=embedded_server.url,
        BRAKELINE_API_KEY=embedded_server.agent_key,
        BRAKELINE_STATE_DIR=tmp_path,
        OPENAI_BASE_URL=f"{provider.url}/v1",
        ANTHROPIC_BASE_URL=provider.url,
        GOOGLE_GEMINI_BASE_URL=provider.url,
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "test"),
    )
    done = subprocess.run([sys.executable, example], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Refunds take five days.")
    assert "unguarded" not in done.stderr
    assert len(provider.requests) == (2 if "def search" in example.read_text() else 1)
    assert spent() > before


def test_the_manual_lists_every_example_and_its_snippets_are_taken_from_them():
    manual = (ROOT / "docs/integrations.md").read_text()
    assert [path.name for path in EXAMPLES if f"../examples/{path.name}" not in manual] == []
    lines = {line.strip() for path in EXAMPLES for line in path.read_text().splitlines()}
    snippets = [block.partition("```")[0] for block in manual.split("```python\n")[1:]]
    assert snippets
    assert [line for snippet in snippets for line in snippet.splitlines() if line.strip() not in lines] == []
