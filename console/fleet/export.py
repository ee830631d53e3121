"""A session as one line of JSON Lines that `brakeline replay` reads, streamed so that its length costs no memory."""

from collections.abc import AsyncIterator

import msgspec
from asgiref.sync import sync_to_async
from django.http import HttpRequest, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from agents.models import Session, Step
from agents.replay.runs import Run
from agents.trials.stored import run_step
from console.accounts.access import Can, requires, visible

BATCH = 500


def _batch(session: Session, after_seq: int) -> bytes:
    steps = Step.objects.filter(session=session, seq__gt=after_seq, seq__lte=min(after_seq + BATCH, session.last_seq))
    return msgspec.json.encode([run_step(step) for step in steps.order_by("seq")])[1:-1]


async def _line(session: Session) -> AsyncIterator[bytes]:
    run = Run(id=session.key, tenant=session.tenant.name, agent=session.agent, source="brakeline", steps=[])
    yield msgspec.json.encode(run).removesuffix(b"]}")
    comma = b""
    for after_seq in range(0, session.last_seq, BATCH):
        if steps := await sync_to_async(_batch)(session, after_seq):
            yield comma + steps
            comma = b","
    yield b"]}\n"


@require_safe
@requires(Can.VIEW_PAYLOADS)
def download(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    session = get_object_or_404(visible(request.user, Session.objects.select_related("tenant")), pk=pk)
    headers = {"Content-Disposition": f'attachment; filename="session-{pk}.jsonl"'}
    return StreamingHttpResponse(_line(session), content_type="application/jsonl", headers=headers)
