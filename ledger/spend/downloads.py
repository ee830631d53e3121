"""Exports as HTTP responses. A large one is made by a process of its own, so that it cannot slow the gate."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Collection, Iterable
from weakref import WeakKeyDictionary

from django.conf import settings
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from ledger.spend import exports
from ledger.spend.days import Days
from ledger.spend.reading import rollups_in, tenants_in

IN_PROCESS_ROWS = 1000
IN_PROCESS_TENANTS = 30
MAX_PROCESSES = 2
# About a tenth of a busy core. At the lowest priority an export would hardly move while the gate is busy.
_NICENESS = 10

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


def _headers(title: str, file_format: exports.Format) -> dict[str, str]:
    disposition = content_disposition_header(True, slugify(title, allow_unicode=True) + exports.SUFFIXES[file_format])
    return {"Content-Type": exports.CONTENT_TYPES[file_format], "Content-Disposition": disposition or ""}


def small_download(title: str, content: Iterable[bytes], file_format: exports.Format) -> HttpResponse:
    return HttpResponse(content, headers=_headers(title, file_format))


def spend_download(
    days: Days, tenant_ids: Collection[int] | None, file_format: exports.Format, grain: exports.Grain
) -> HttpResponseBase:
    tenants = tenants_in(tenant_ids)
    names = [] if tenant_ids is None else list(tenants.values_list("name", flat=True))
    title = f"spend {names[0] if len(names) == 1 else ''} {days.first} {days.last}"
    if tenants.count() <= IN_PROCESS_TENANTS and not rollups_in(days, tenant_ids)[IN_PROCESS_ROWS:].exists():
        return small_download(title, exports.stream(exports.charges(days, tenant_ids, grain), file_format), file_format)
    arguments = [f"--from={days.first}", f"--to={days.last}", f"--format={file_format}", f"--by={grain}"]
    arguments += [f"--tenant={name}" for name in names]
    return StreamingHttpResponse(_output_of(arguments), headers=_headers(title, file_format))


async def _output_of(arguments: list[str]) -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    async with _turns.setdefault(loop, asyncio.Semaphore(MAX_PROCESSES)):
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "BRAKELINE_DATA_DIR": str(settings.DATA_DIR)}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "django", "export", *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | environment,
        )
        assert process.stdout
        try:
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
            while chunk := await process.stdout.read(256 * 1024):
                yield chunk
            if await process.wait():
                # Raising breaks the connection, so that half a file never passes for a whole one.
                raise RuntimeError("The export failed")
        finally:
            if process.returncode is None:
                process.kill()
                await process.communicate()
