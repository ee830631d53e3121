"""Orders to one session or to a selection. GET asks for what an order needs; POST gives it."""

from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from agents.config import current_config
from agents.controls import MAX_NOTE_CHARS, Order, give_order
from agents.models import Session
from console.accounts.access import Can, requires, visible
from console.fleet import attention
from console.fleet.diagnosis import diagnose
from console.ui.forms import AmountField, CountField
from console.ui.responses import toast
from console.ui.words import counted
from ledger import clock
from ledger.errors import Refused
from ledger.money import in_words

MAX_SELECTED = 200
# A limit's field, with the rule that trips at it and the counter that it bounds.
LIMITS = {
    "max_cost_nanos": ("max_cost_usd", "spent_nanos"),
    "max_steps": ("max_steps", "steps"),
    "max_tokens": ("max_tokens", "tokens"),
}


def reason_field() -> forms.CharField:
    return forms.CharField(label="Reason", required=False, max_length=500, help_text="Optional. Kept in the audit log.")


def note_field(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=MAX_NOTE_CHARS, widget=forms.Textarea({"rows": 3}), **options)


class LimitFields(forms.Form):
    max_cost_nanos = AmountField(label="Spend", required=False)
    max_steps = CountField(label="Steps", required=False)
    max_tokens = CountField(label="Tokens", required=False)


class OrderForm(forms.Form):
    """`title` and `outcome` take the sessions' name."""

    title = outcome = button = explanation = ""
    state: Any = None
    dangerous = False

    reason = reason_field()

    def __init__(self, sessions: list[Any], data: Any = None) -> None:
        super().__init__(data)
        self.sessions = sessions
        self.fields["reason"] = self.fields.pop("reason")
        next(iter(self.fields.values())).widget.attrs["autofocus"] = True

    def order(self) -> Order:
        return Order(state=self.state)


class Pause(OrderForm):
    title, outcome, button, state = "Pause {}?", "Paused {}.", "Pause", "paused"
    explanation = "The next call waits until someone resumes. Sub-agents wait too."


class Resume(OrderForm):
    title, outcome, button, state = "Resume {}?", "Resumed {}.", "Resume", "running"
    explanation = "Strikes are cleared. A session that is still at a limit stops again at its next call."


class Kill(OrderForm):
    title, outcome, button, state, dangerous = "Kill {}?", "Killed {}.", "Kill", "killed", True
    explanation = "Every further call is refused, for sub-agents too. This cannot be undone."


class Note(OrderForm):
    title, outcome, button = "Send a note to {}", "The note to {} goes with the next verdict.", "Send note"
    explanation = "The model reads it with its next verdict."

    note = note_field(label="Note for the model")

    def order(self) -> Order:
        return Order(note=self.cleaned_data["note"])


class WrapUp(OrderForm):
    title, outcome, button = "Wrap up {}?", "Told {} to wrap up.", "Wrap up"
    explanation = "Tool calls are refused, and the model may give one closing answer from what it has."

    def order(self) -> Order:
        return Order(wrap_up="An operator asked this session to finish.")


class Cap(OrderForm, LimitFields):
    title, outcome, button = "Set limits for {}", "Set the limits of {}.", "Set limits"
    explanation = "A limit left empty stays as it is."

    def __init__(self, sessions: list[Any], data: Any = None) -> None:
        super().__init__(sessions, data)
        self.only = sessions[0] if len(sessions) == 1 else None
        if self.only:
            self.explanation = "These replace the policy's limits. One left empty goes back to the policy's."
            policy = current_config().limits_for(self.only.agent, self.only.tenant_id)
            for name, (_, counter) in LIMITS.items():
                field, used = self.fields[name], getattr(self.only, counter)
                field.initial = getattr(self.only, name)
                field.widget.attrs["placeholder"] = field.prepare_value(getattr(policy, name))
                field.help_text = f"{in_words(used) if counter == 'spent_nanos' else f'{used:,}'} used so far."

    def clean(self) -> None:
        if not self.errors and not self.order().limits:
            raise forms.ValidationError("Enter at least one limit.")

    def order(self) -> Order:
        limits: Any = {name: self.cleaned_data[name] for name in LIMITS}
        return Order(self.state, {name: value for name, value in limits.items() if self.only or value is not None})


class Raise(Cap):
    title, outcome, button = "Raise the limit and resume {}", "Raised the limit and resumed {}.", "Raise and resume"
    state = "running"

    def __init__(self, sessions: list[Any], data: Any = None) -> None:
        super().__init__(sessions, data)
        for name, (rule, counter) in LIMITS.items():
            if self.only and self.only.rule == rule:
                limit = getattr(current_config().limits_of(self.only), name)
                self.fields[name].initial = 2 * limit if 2 * limit > getattr(self.only, counter) else None

    def clean(self) -> None:
        super().clean()
        for session in () if self.errors else self.sessions:
            for limit, value in self.order().limits.items():
                setattr(session, limit, value)
            limits = current_config().limits_of(session)
            for name, (rule, counter) in LIMITS.items():
                if limits.enforces(rule) and getattr(limits, name) <= getattr(session, counter) and not self.errors:
                    capped = (self.cleaned_data[name] or 0) > getattr(limits, name)
                    cause = "A standing order caps it lower" if capped else f"{session.key} has already used that much"
                    self.add_error(name, f"{cause}, so it would stop again at once.")


FORMS: dict[str, type[OrderForm]] = {
    "pause": Pause,
    "resume": Resume,
    "kill": Kill,
    "note": Note,
    "wrap-up": WrapUp,
    "cap": Cap,
    "raise": Raise,
}


def _name(sessions: list[Any]) -> str:
    return sessions[0].key if len(sessions) == 1 else counted(len(sessions), "session")


def _report(form: OrderForm, changed: list[Session]) -> HttpResponse:
    if not changed:
        return toast("Nothing changed: a killed session stays killed.", tone="error")
    held = [each for each in changed if form.state == "running" and each.state not in ("running", "finished")]
    if held:
        return toast(f"Still halted: {_name(held)}. {held[0].reason}", tone="error")
    done = form.outcome.format(_name(changed))
    if observed := [each for each in form.sessions if each.observed]:
        return toast(f"{done} Only observed, so out of reach: {_name(observed)}.", tone="error")
    return toast(done)


@require_http_methods(["GET", "POST"])
@requires(Can.CONTROL)
def control(request: HttpRequest, action: str) -> HttpResponse:
    ids = [each for each in request.GET.getlist("session") if each.isdecimal() and len(each) < 19]
    if not 0 < len(ids) <= MAX_SELECTED:
        raise Refused(f"Select 1 to {MAX_SELECTED} sessions, or place a standing order.")
    now_ms = clock.now_ms()
    sessions = list(attention.ranked(visible(request.user, Session.objects.filter(pk__in=ids)), now_ms))
    if not sessions:
        raise Http404
    only = sessions[0] if len(sessions) == 1 else None
    if only:
        attention.explain(only, now_ms)
    form = FORMS[action](sessions, request.POST if request.method == "POST" else None)
    if form.is_valid():
        actor, reason = request.user.get_username(), form.cleaned_data["reason"]
        if not reason and action in ("pause", "kill") and only and only.concern and only.state == "running":
            # Nobody in a hurry says why, so the log keeps what the console was showing.
            reason = f"{only.why}."
        return _report(form, give_order(sessions, form.order(), actor=actor, reason=reason))
    context = {"form": form, "title": form.title.format(_name(sessions)), "session": only}
    return render(request, "fleet/control.html", context | {"diagnosis": only and diagnose(only)})
