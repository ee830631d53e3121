"""The accessibility check that every browser test can share."""

from functools import cache

from axe_playwright_python.sync_playwright import Axe

_axe = cache(Axe)


def assert_accessible(page):
    """Fails on any serious or critical axe-core finding in the page as it now stands."""
    page.wait_for_load_state()
    findings = [
        f"{violation['id']}: {node['html'][:200]} {node['failureSummary']}"
        for violation in _axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    assert not findings, f"{page.url}\n" + "\n".join(findings[:10])
