import html
from urllib.parse import urlencode

import msgspec
import pytest

from agents.policies import history, save_policy, stated
from agents.rules.policy import MAX_RULES, resolve
from agents.trials import job
from console.policies.documents import flatten
from ledger.tenants import get_or_create_tenant

URL = "/policies/edit/?agent=bot"


class Editor:
    """Sends back what the page shows, as a browser does."""

    def __init__(self, client, url=URL):
        self.client, self.url = client, url
        self._read(client.get(url))

    def _read(self, response):
        self.response, self.text = response, html.unescape(response.text)
        form = response.context["form"]
        self.values = {field.name: "" if field.value() is None else str(field.value()) for field in form}
        self.origins = {each.field.name: each.origin for group in form.groups().values() for each in group}
        self.placeholders = {name: field.widget.attrs.get("placeholder") for name, field in form.fields.items()}

    def press(self, action, **typed):
        values = self.values | {name.replace("__", "."): text for name, text in typed.items()}
        self._read(self.client.post(self.url, values | {"action": action}, follow=True))
        return self.response.status_code


def test_only_what_is_typed_is_stated_however_it_is_spelt(client_as):
    editor = Editor(client_as("operator"))
    typed = {"max_tokens": "50k", "max_cost_usd": "$1,200.5", "max_steps": " 2 000 ", "closing_message": "a\r\nb"}
    assert editor.press("save", **typed, hosts__0__name="HTTPS://Api.Example.com:443/", hosts__0__max_calls="0") == 200
    assert stated("bot") == {
        "max_tokens": 50_000,
        "max_cost_usd": "1200.50",
        "max_steps": 2000,
        "closing_message": "a\nb",
        "hosts": {"api.example.com": {"max_calls": 0}},
    }


def test_every_setting_survives_the_editor_unchanged(client_as):
    whole = msgspec.to_builtins(resolve({"preset": "research", "max_cost_usd": "1.125"}))
    whole["tools"] = {f"a.b {n}": {"role": None, "max_calls": n, "poll_limit_s": 9} for n in range(MAX_RULES)}
    whole["hosts"] = {f"h{n}.example:8080": {"role": "write"} for n in range(MAX_RULES)}
    saved = save_policy("bot", whole, actor="test").document
    assert flatten(saved).keys() == flatten(whole).keys()
    assert Editor(client_as()).press("save", max_steps="7") == 200
    assert flatten(stated("bot")) == flatten(saved | {"max_steps": 7})


def test_an_alert_rule_is_edited_over_its_presets_values(client_as):
    save_policy("bot", {"preset": "support"}, actor="test")
    editor = Editor(client_as())
    assert (editor.placeholders["watch.steps_at"], editor.origins["watch.cost_action"]) == ("15", "Support preset")
    typed = {"watch__steps_at": "none", "watch__cost_at_usd": "$2.5", "watch__failures_action": "wrap_up"}
    assert editor.press("save", **typed) == 200
    watch = resolve(stated("bot")).watch
    assert (watch.steps_at, str(watch.cost_at_usd), watch.failures_action) == (None, "2.50", "wrap_up")
    assert (watch.tokens_at, watch.cost_action) == (30_000, "kill")


def test_each_empty_field_shows_its_value_and_where_that_comes_from(client_as):
    save_policy("bot", {"preset": "support", "max_steps": 40}, actor="test")
    get_or_create_tenant("acme")
    editor = Editor(client_as(), f"{URL}&tenant=acme")
    shown = {name: (editor.placeholders[name], origin) for name, origin in editor.origins.items()}
    assert shown["max_steps"] == ("40", "Agent’s policy")
    assert shown["max_tokens"] == ("50,000", "Support preset")
    assert shown["max_cost_usd"] == ("5.00", "Default")


def test_an_override_can_lift_an_optional_limit_but_no_layer(client_as):
    save_policy("bot", {"preset": "collect"}, actor="test")
    acme = get_or_create_tenant("acme")
    editor = Editor(client_as("operator", ["acme"]), f"{URL}&tenant=acme")
    assert editor.press("save", max_steps="none") == 400
    assert editor.press("save", max_steps="", max_tool_calls="None") == 200
    assert stated("bot", acme) == {"max_tool_calls": None}


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ({"tools__0__name": "search"}, "Give this rule a setting"),
        ({"tools__0__max_calls": "3"}, "Name the tool"),
        (
            {"tools__0__name": "a", "tools__0__role": "write", "tools__1__name": "a", "tools__1__role": "poller"},
            "has a rule already",
        ),
        ({"loops__fruitless_calls": "1"}, "greater than or equal to"),
        ({"max_cost_usd": "1.200"}, "1.200"),
        ({"hosts__0__name": "*.example.com", "hosts__0__max_calls": "3"}, "Expected one host"),
        ({"hosts__0__name": "https://a.example/status", "hosts__0__role": "exempt"}, "Expected one host"),
        ({"preset": "other"}, "valid choice"),
    ],
)
def test_a_mistake_is_named_and_nothing_typed_is_lost(client_as, typed, complaint):
    editor = Editor(client_as())
    assert editor.press("save", max_steps="77", **typed) == 400
    assert complaint in editor.text
    assert editor.values["max_steps"] == "77"
    assert not history("bot")


def test_the_second_of_two_editors_sees_the_first_ones_change_and_keeps_both(client_as):
    save_policy("bot", {"max_steps": 100, "max_llm_calls": 5}, actor="test")
    first, second = Editor(client_as()), Editor(client_as())
    first.press("save", max_steps="200")
    assert second.press("save", max_tokens="9000", max_llm_calls="") == 409
    assert f"{first.client.user.username} saved version 2" in second.text
    assert stated("bot") == {"max_steps": 200, "max_llm_calls": 5}
    assert second.press("save") == 200
    assert stated("bot") == {"max_steps": 200, "max_tokens": 9000}


def test_a_tried_draft_still_notices_a_save_made_meanwhile(client_as):
    editor = Editor(client_as())
    editor.press("try", max_steps="5", comment="tighter")
    assert (editor.values["max_steps"], editor.values["comment"], stated("bot")) == ("5", "tighter", {})
    save_policy("bot", {"max_tokens": 10}, actor="test")
    assert editor.press("save") == 409


def test_history_reads_as_changes_and_a_stale_restore_changes_nothing(client_as):
    save_policy("bot", {"max_cost_usd": "2"}, actor="ana")
    save_policy("bot", {"max_cost_usd": "3", "tools": {"<b>": {"role": "write"}}}, actor="bo")
    client = client_as("operator")
    page = client.get("/policies/history/?agent=bot")
    assert page.context["rows"][0][1] == [("Dollars", "$2.00", "$3.00"), ("Tool <b>: treat as", None, "Write")]
    assert "<b>" not in page.text
    client.post("/policies/restore/?agent=bot", {"restore": 1, "version": 1})
    assert history("bot").count() == 2
    client.post("/policies/restore/?agent=bot", {"restore": 1, "version": 2})
    assert (stated("bot"), history("bot").count()) == ({"max_cost_usd": "2.00"}, 3)


@pytest.mark.parametrize("agent", ["a/b?c=d&tenant=x#e", "客服 100%", "..", " <script>"])
def test_an_agent_may_have_any_name(client_as, agent):
    client = client_as()
    Editor(client, f"/policies/edit/?{urlencode({'agent': agent})}").press("save", max_steps="3")
    assert stated(agent) == {"max_steps": 3}
    assert html.escape(agent) in client.get("/policies/").text


def test_one_tenants_people_reach_neither_anothers_override_nor_a_trial_of_all(client_as):
    acme = get_or_create_tenant("acme")
    save_policy("bot", {"max_steps": 1}, tenant=acme, actor="test")
    outsider, query = client_as("admin", ["other"]), "?agent=bot&tenant=acme"
    assert {outsider.get(f"/policies/{page}/{query}").status_code for page in ("edit", "history")} == {404}
    assert {outsider.post(f"/policies/{page}/{query}").status_code for page in ("edit", "restore")} == {404}
    assert client_as("viewer").post(f"/policies/edit/{query}").status_code == 403
    trial = job.start_trial("bot", {}, actor="test")
    assert outsider.get(f"{URL}&trial={trial.pk}").status_code == 403
    assert outsider.get(f"{URL}&tenant=other&trial={trial.pk}").status_code == 404
    assert outsider.get(f"/policies/trials/{trial.pk}/").status_code == 404


def test_suggested_limits_go_into_the_draft_beside_what_is_typed(client_as, gate):
    for number in range(12):
        gate.report("0.21", f"s{number}", agent="bot", finish=True)
    editor = Editor(client_as())
    editor.press("suggest", max_llm_calls="4")
    assert [editor.values[name] for name in ("max_cost_usd", "max_steps", "max_llm_calls")] == ["0.42", "10", "4"]
    assert stated("bot") == {}
