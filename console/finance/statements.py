"""Monthly statements: the list, one printable statement, closing and exports."""

from itertools import groupby
from typing import NamedTuple

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from console.accounts.access import Can, requires, tenant_ids
from console.finance.charts import BASES
from console.finance.common import actor, chosen, search_text, visible_tenant
from console.ui.responses import done
from console.ui.words import counted
from ledger import clock
from ledger.errors import Refused
from ledger.money import to_cents, to_usd
from ledger.rollups import summed
from ledger.sheets.writing import Number, csv_stream, xlsx_stream
from ledger.spend import exports
from ledger.spend.days import Days, month_after, month_before
from ledger.spend.downloads import small_download
from ledger.statements import months

PER_PAGE = 50


class Section(NamedTuple):
    month: Days
    late: bool
    rows: list[tuple[months.Item, str]]


def _navigation(month: str) -> dict[str, object]:
    earlier, later = month_before(month), month_after(month)
    return {
        "month": month,
        "days": Days.month(month),
        "earlier": earlier >= "2000" and earlier,
        "later": later < "2200" and later,
    }


@require_safe
@requires(Can.VIEW_SPEND)
def overview(request: HttpRequest) -> HttpResponse:
    month = request.GET.get("month") or month_before(clock.periods(clock.now_ms(), "UTC").month)
    try:
        totals = months.totals(month, tenant_ids(request.user))
    except Refused as refusal:
        messages.error(request, refusal.detail)
        return redirect("statements")
    if "month" not in request.GET and not any(each.nanos or each.closed for each in totals):
        return redirect(reverse("statements", query={"month": month_after(month)}))
    query = search_text(request)
    found = sorted((each for each in totals if query in each.tenant.name.casefold()), key=lambda each: -each.nanos)
    page = Paginator(found, PER_PAGE).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "total": sum(each.nanos for each in totals),
        "late": sum(each.late_nanos for each in totals),
        "count": len(totals),
        "closed": sum(each.closed for each in totals),
        "closable": sum(not each.closed and months.has_ended(each.tenant, month) for each in totals),
    }
    return render(request, "finance/statements.html", context | _navigation(month))


@require_safe
@requires(Can.VIEW_SPEND)
def one(request: HttpRequest, month: str, pk: str) -> HttpResponse:
    found = months.statement(visible_tenant(request, pk), month)
    sections = [
        Section(Days.month(each), each != month, [(it, str(BASES[it.line.basis])) for it in items])
        for each, items in groupby(found.items, lambda item: item.month)
    ]
    bases = summed((item.line.basis, item.amounts) for item in found.items)
    context = {
        "statement": found,
        "tenant": found.tenant,
        "months": sections,
        "rounding": to_cents(found.total_nanos) - sum(to_cents(item.amounts.cost_nanos) for item in found.items),
        "bases": [(name, bases[basis].cost_nanos) for basis, name in BASES.items() if basis in bases],
        "ended": months.has_ended(found.tenant, month),
    }
    return render(request, "finance/statement.html", context | _navigation(month))


@require_POST
@requires(Can.MANAGE_LEDGER)
def close(request: HttpRequest, month: str, pk: str) -> HttpResponse:
    months.close(visible_tenant(request, pk), month, actor(request))
    return done(request, "The statement is closed.", reverse("statement", args=[month, pk]))


@require_POST
@requires(Can.MANAGE_LEDGER)
def close_all(request: HttpRequest, month: str) -> HttpResponse:
    closed, waiting = months.close_all(month, tenant_ids(request.user), actor(request))
    rest = f" The month has not ended yet for {counted(waiting, 'tenant')}." if waiting else ""
    return done(request, f"Closed {counted(closed, 'statement')}.{rest}", reverse("statements", query={"month": month}))


@require_safe
@requires(Can.VIEW_SPEND)
def export(request: HttpRequest, month: str, pk: str) -> HttpResponse:
    found, file_format = (
        months.statement(visible_tenant(request, pk), month),
        chosen(request, "format", exports.SUFFIXES),
    )
    title = f"statement {found.tenant.name} {month}"
    return small_download(title, exports.stream(found.charges(), file_format), file_format)


@require_safe
@requires(Can.VIEW_SPEND)
def export_totals(request: HttpRequest, month: str) -> HttpResponse:
    file_format = chosen(request, "format", ("csv", "xlsx"))
    rows = (
        (
            it.tenant.name,
            month,
            "closed" if it.closed else "open",
            *(Number(to_usd(n)) for n in (it.nanos, it.late_nanos)),
        )
        for it in months.totals(month, tenant_ids(request.user))
    )
    write = xlsx_stream if file_format == "xlsx" else csv_stream
    header = ("tenant", "month", "status", "total_usd", "from_earlier_months_usd")
    return small_download(f"statements {month}", write(header, rows), file_format)
