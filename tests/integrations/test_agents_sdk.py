import pytest

from tests.integrations import outside


@pytest.mark.timeout(900)
def test_the_agents_sdk_passes_the_cases_of_every_framework_and_its_own(run, tmp_path):
    printed = outside.run_tests(run.server, tmp_path, "test_frameworks.py", "agents_sdk_cases.py")
    assert " passed" in printed
    assert "skipped" not in printed
