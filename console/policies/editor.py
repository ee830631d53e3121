"""The editor: change a draft, try it, save it."""

from typing import Any, NamedTuple

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods

from agents.policies import Document, Outdated, save_policy, stated
from agents.trials.job import USUAL_SESSIONS, start_trial
from agents.trials.models import Trial
from agents.trials.suggestions import MIN_SESSIONS, Suggestion, profile_of
from console.accounts.access import Can, requires
from console.policies.documents import changes, flatten, rebased
from console.policies.forms import PolicyForm
from console.policies.schema import RULE_TABLES, setting_at
from console.policies.subject import Subject
from console.policies.trial_pages import trial_context
from console.ui.responses import done
from ledger.errors import Refused
from ledger.money import to_usd


class SuggestionRow(NamedTuple):
    title: str
    typical: str
    highest: str
    limit: str
    cut_short: int


@requires(Can.VIEW_SESSIONS)
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest) -> HttpResponse:
    subject = Subject.of(request)
    base = stated(subject.agent) if subject.tenant else None
    if request.method == "POST":
        return _submit(request, subject, base)
    if (trial_id := request.GET.get("trial")) is None:
        return _page(request, subject, base, PolicyForm(base, subject.document, version=subject.version))
    subject.require_editor(request.user)
    if not trial_id.isdecimal() or len(trial_id) > 18:
        raise Http404
    trial = get_object_or_404(Trial, pk=trial_id, agent=subject.agent, tenant=subject.tenant)
    form = PolicyForm(base, trial.draft, version=trial.based_on, comment=request.GET.get("comment", ""))
    unsaved = changes(subject.document_at(trial.based_on), trial.draft)
    return _page(request, subject, base, form, unsaved=unsaved, **trial_context(trial))


def _submit(request: HttpRequest, subject: Subject, base: Document | None) -> HttpResponse:
    subject.require_editor(request.user)
    form, action = PolicyForm(base, {}, request.POST), request.POST.get("action")
    if action not in ("save", "try", "suggest"):
        return render(request, "policies/fields.html", _form_context(request, subject, base, form))
    if not form.is_valid():
        return _page(request, subject, base, form, status=400)
    draft, based_on, comment = form.document(), form.cleaned_data["version"], form.cleaned_data["comment"]
    try:
        if action == "save":
            return _save(request, subject, draft, based_on, comment)
        if action == "suggest":
            suggestions = profile_of(subject.agent, subject.tenant).suggestions
            draft |= {each.field: _as_stated(each, each.limit) for each in suggestions}
        trial = start_trial(
            subject.agent,
            draft,
            tenant=subject.tenant,
            based_on=based_on,
            actor=request.user.get_username(),
            sessions=form.cleaned_data["sessions"] or USUAL_SESSIONS,
        )
    except Outdated:
        subject, before = Subject(subject.agent, subject.tenant), subject.document_at(based_on)
        merged = rebased(draft, before, subject.document)
        form = PolicyForm(base, merged, version=subject.version, comment=comment)
        conflict = {"theirs": changes(before, subject.document), "mine": changes(subject.document, merged)}
        return _page(request, subject, base, form, status=409, conflict=conflict)
    except Refused as error:
        form.add_error(error.field if error.field in form.fields else None, error.detail)
        return _page(request, subject, base, form, status=400)
    query = request.GET.copy()
    query["trial"], query["comment"] = str(trial.id), comment
    return redirect(f"{request.path}?{query.urlencode()}")


def _save(request: HttpRequest, subject: Subject, draft: Document, based_on: int, comment: str) -> HttpResponse:
    if flatten(draft) == flatten(subject.document):
        return done(request, "Nothing has changed.", to=subject.url())
    actor = request.user.get_username()
    saved = save_policy(subject.agent, draft, tenant=subject.tenant, actor=actor, comment=comment, based_on=based_on)
    return done(request, f"Saved as version {saved.version}. It applies from the next call.", to=subject.url())


def _form_context(request: HttpRequest, subject: Subject, base: Document | None, form: PolicyForm) -> dict[str, Any]:
    editable = subject.is_editable_by(request.user)
    if not editable:
        form.lock()
    inherited_rules = {table: changes({}, {table: (base or {}).get(table, {})}) for table in RULE_TABLES}
    return {
        "subject": subject,
        "form": form,
        "groups": form.groups(),
        "watchers": form.watchers(),
        "rules": form.rules(),
        "inherited_rules": inherited_rules,
        "editable": editable,
    }


def _page(
    request: HttpRequest, subject: Subject, base: Document | None, form: PolicyForm, status: int = 200, **more: Any
) -> HttpResponse:
    context = _form_context(request, subject, base, form) | more
    if context["editable"]:
        profile = profile_of(subject.agent, subject.tenant)
        rows = [_in_words(each) for each in profile.suggestions]
        context |= {"profile": profile, "suggestions": rows, "min_sessions": MIN_SESSIONS}
    return render(request, "policies/edit.html", context, status=status)


def _as_stated(suggestion: Suggestion, value: int) -> int | str:
    return to_usd(value) if suggestion.field == "max_cost_usd" else value


def _in_words(suggestion: Suggestion) -> SuggestionRow:
    setting = setting_at((suggestion.field,))
    typical, highest, limit = (
        setting.in_words(_as_stated(suggestion, value))
        for value in (suggestion.typical, suggestion.highest, suggestion.limit)
    )
    return SuggestionRow(setting.title, typical, highest, limit, suggestion.cut_short)
