import re
import shlex

from tests.support.processes import ROOT


def test_the_commands_in_the_manual_run_on_its_files(new_server):
    server = new_server()
    text = "".join((ROOT / "docs" / page).read_text() for page in ("finance.md", "prices.md"))
    for name, content in zip(("tenants.csv", "prices.csv"), re.findall(r"```csv\n(.*?)```", text, re.S), strict=True):
        (server.folder / name).write_text(content)
    said = [server.run(*shlex.split(line)).stdout for line in re.findall(r"^    brakeline ([^>\n]+)", text, re.M)]
    assert said[0].startswith("BilledCost,")
    assert server.manage("GET", "tenants", "acme")["monthly_cap_usd"] == "1000.00"
    assert [each["name"] for each in server.manage("GET", "prices")["overrides"]] == ["our-llama", "web_search"]
