"""A trial's progress, and its result beside the current policy's."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Exists, F, Max, OuterRef, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from agents.models import Session, State
from agents.trials.models import Side, Trial
from console.accounts.access import Can, requires, visible
from console.policies.subject import Subject

PAGE_SIZE = 10


@requires(Can.EDIT_POLICIES)
@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    trial = get_object_or_404(visible(request.user, Trial.objects.select_related("tenant")), pk=pk)
    Subject(trial.agent, trial.tenant).require_editor(request.user)
    return render(request, "policies/trial.html", trial_context(trial, request.GET.get("page")))


def trial_context(trial: Trial, page_number: str | None = None) -> dict[str, Any]:
    if not trial.finished_ms or trial.failed:
        return {"trial": trial}
    refusals = trial.refusal_set.all()
    totals = {
        side: refusals.filter(side=side).aggregate(
            sessions=Count("id"), calls=Sum("calls", default=0), saved_nanos=Sum("saved_nanos", default=0)
        )
        for side in Side.values
    }
    under_current = refusals.filter(side=Side.CURRENT, session_id=OuterRef("session_id"))
    newly = refusals.filter(~Exists(under_current), side=Side.DRAFT)

    # Sessions that only one side refuses come first: they are what the change is about.
    order = (
        refusals.values("session_id")
        .annotate(sides=Count("id"), most=Max("saved_nanos"))
        .order_by("sides", F("most").desc(), "-session_id")
    )
    page = Paginator(order, PAGE_SIZE).get_page(page_number)
    sessions = Session.objects.select_related("tenant").defer("packed_memory")
    found = sessions.in_bulk([each["session_id"] for each in page])
    by_side = {(each.session_id, each.side): each for each in refusals.filter(session_id__in=found)}
    rows = [
        (found[id_], [by_side.get((id_, side)) for side in (Side.DRAFT, Side.CURRENT)])
        for id_ in (each["session_id"] for each in page)
        if id_ in found
    ]
    return {
        "trial": trial,
        "totals": totals,
        "newly_refused": newly.count(),
        "newly_finished": newly.filter(session__state=State.FINISHED).count(),
        "page": page,
        "rows": rows,
    }
