"""Runs every snippet of docs/testing.md, against a mock model."""

import json
import re
import shlex

import pytest

from brakeline.testing import TRAPS
from tests.support.processes import ROOT

MANUAL = (ROOT / "docs/testing.md").read_text()


@pytest.fixture(autouse=True)
def files(tmp_path):
    for snippet in re.findall(r"```python\n(.*?)```", MANUAL, re.S):
        (tmp_path / re.match(r"# (\S+)", snippet)[1]).write_text(snippet)


def test_its_tests_pass(project):
    done = project("-m", "pytest", "-q", "--strict-markers")
    assert f"\n{len(TRAPS) + 5} passed" in done.stdout, done.stdout


def test_its_commands_run(project, tmp_path):
    given = {"keen.txt": "Never rest.", "careful.txt": "Know when to give up.", "policy.json": '{"max_steps": 2}'}
    for name, text in given.items():
        (tmp_path / name).write_text(text)
    table, as_json = (project(*shlex.split(line)) for line in re.findall(r"^python (-m .*)", MANUAL, re.M))
    assert re.search(r"always_empty( +RAN AWAY \(30\) +itself \(3\)){2}", table.stdout), table.stderr
    assert [run["ending"] for run in json.loads(as_json.stdout)["contenders"][0]["runs"]] == ["brakeline"] * 3
