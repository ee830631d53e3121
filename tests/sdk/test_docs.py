import re

from tests.support.processes import ROOT


def test_every_snippet_of_the_manual_runs(program, embedded_server, tenant):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.S)
    assert len(snippets) >= 7
    patient = "\n".join(snippets).replace("Client()", "Client(timeout_s=60)")
    program(patient.replace('"acme"', repr(tenant)).replace("support-bot", tenant))
    assert embedded_server.session(tenant, "chat-81")["steps"] == 5
