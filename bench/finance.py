"""Finance at scale: its pages, `verify` and closing a month, a large export beside the gate, and imports.

    python -m bench.finance [--steps 5000000] [--tenants 1000] [--rows 1000000] [--database sqlite] [--only pages]

Everything is also measured at a tenth of its size, so that what grows faster than its job shows.
"""

import argparse
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from functools import partial

import httpx

from bench import load, workload
from bench.gate import WARM_UP_S, measure, resident_mb, show, steps_of
from bench.installations import DATABASES, installation
from tests.support.server import Server, form_post

PARTS = ("pages", "export", "import")
GATE_RATE = 200
IMPORT_ROWS = 5000
EXPORT_FIRST_DAY = date(2026, 1, 1)
EXPORT_DAYS = 10

# Only the rollups, since an export reads nothing else. They are marked as folded so that no job competes with it.
_STORE_ROLLUPS = """
from datetime import date
from django.db import transaction
from django.db.models import F
from ledger import clock
from ledger.models import Rollup, Tenant
from ledger.rollups import Amounts, Rollups, Slot

start_ms, hours = clock.day_starts_ms(date.fromisoformat("{first}"), "UTC"), 24 * {days}
with transaction.atomic():
    tenants, rollups = [Tenant.objects.create(name=f"old-{{n}}").id for n in range({tenants})], Rollups()
    for row in range({rows}):
        hour, number = clock.periods(start_ms + row % hours * clock.HOUR_MS, "UTC"), row // hours
        where = (tenants[number % len(tenants)], hour.hour_ms, hour.day, f"agent-{{number}}")
        amounts = Amounts(9, row, 0, 0, 450, 2500 * row)
        rollups.add(Slot(*where, "llm", "gpt-4o", "openai", '{{"team":"care"}}', "reported"), amounts)
        if row % 10_000 == 0:
            rollups.flush()
    rollups.flush()
    Rollup.objects.update(**{{f"folded_{{name}}": F(name) for name in Amounts._fields}})
"""


def _seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def _compare(database: str, tenth: dict[str, float], full: dict[str, float]) -> None:
    for name, seconds in full.items():
        figure = f"{1000 * seconds:.0f} ms" if seconds < 2 else f"{seconds:.1f} s"
        show(f"{database}: {name}", figure, f"{seconds / tenth[name]:.1f} times that at a tenth")


def time_pages(database: str, steps: int, tenants: int) -> dict[str, float]:
    today = datetime.now(UTC).date()
    month = f"{today.replace(day=1) - timedelta(1):%Y-%m}"
    ranges = {f"{days} days": f"?from={today - timedelta(days - 1)}&to={today}" for days in (1, 30, 365)}
    with installation(database, steps, tenants) as server, closing(server.sign_in(server.user("finance"))) as client:
        client.timeout = httpx.Timeout(600)
        busiest = re.findall(r"/spend/tenants/(\d+)/", client.get("/spend/").text)[0]
        paths = {
            f"{whose}, {when}": page + query
            for whose, page in (("all spend", "/spend/"), ("a tenant's spend", f"/spend/tenants/{busiest}/"))
            for when, query in {"this month": "", **ranges}.items()
        }
        paths |= {"statements": f"/statements/?month={month}", "a statement": f"/statements/{month}/{busiest}/"}
        paths |= {path: path for path in ("/prices/", "/prices/list/", "/prices/corrections/", "/reconciliation/")}
        times = {
            name: statistics.median(client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(7))
            for name, path in paths.items()
        }
        times["closing every statement"] = _seconds(lambda: form_post(client, f"/statements/{month}/close/"))
        assert all(each["closed"] for each in server.manage("GET", "statements", month))
        times["verify"] = _seconds(lambda: server.run("verify"))
    return times


def _children_mb(server: Server) -> float:
    table = (line.split() for line in subprocess.check_output(["ps", "-A", "-o", "ppid=,rss="]).splitlines())
    return sum(int(rss) for parent, rss in table if int(parent) == server.web.pid) / 1024


def _download(client: httpx.Client, days: int, file_format: str) -> int:
    last = EXPORT_FIRST_DAY + timedelta(days - 1)
    query = f"from={EXPORT_FIRST_DAY}&to={last}&by=hour&format={file_format}"
    with client.stream("GET", f"/spend/export/?{query}") as response:
        return sum(chunk.count(b"\n") for chunk in response.raise_for_status().iter_bytes())


def _gate_until(server: Server, job: "Future[float]") -> load.Result:
    whole, scripts = load.Result(), workload.steps(8, 200)
    while len(whole.latencies_s) < 2 or not job.done():
        whole.latencies_s += load.run(steps_of(server), scripts, 1, GATE_RATE).latencies_s
    return whole


def _peak_mb(server: Server, job: "Future[float]") -> float:
    peak = 0.0
    while wait([job], 0.5).not_done:
        peak = max(peak, resident_mb(server.web) + _children_mb(server))
    return peak


def _warm_gate(server: Server) -> load.Result:
    workload.prepare(server)
    measure(steps_of(server), scripts := workload.steps(8, 200), 0)
    return load.run(steps_of(server), scripts, 2 * WARM_UP_S, GATE_RATE)


def time_export(database: str, rows: int, tenants: int) -> None:
    with installation(database) as server, ThreadPoolExecutor(2) as pool:
        server.python(_STORE_ROLLUPS.format(first=EXPORT_FIRST_DAY, days=EXPORT_DAYS, tenants=tenants, rows=rows))
        alone_ms = _warm_gate(server).percentile_ms(99)
        with closing(server.sign_in(server.user("finance"))) as client:

            def download(days: int, file_format: str) -> None:
                lines = _download(client, days, file_format)
                assert file_format == "xlsx" or days < EXPORT_DAYS or lines == rows + 1

            for file_format in ("csv", "xlsx", "focus"):
                tenth_mb = _peak_mb(server, pool.submit(_seconds, partial(download, EXPORT_DAYS // 10, file_format)))
                job = pool.submit(_seconds, partial(download, EXPORT_DAYS, file_format))
                peak = pool.submit(_peak_mb, server, job)
                beside_ms = _gate_until(server, job).percentile_ms(99)
                what, seconds, peak_mb = f"{database}: {file_format} of {rows:,} rows", job.result(), peak.result()
                show(what, f"{seconds:.1f} s", f"{rows / seconds:,.0f} rows/s")
                show(f"{what}, peak memory", f"{peak_mb:.0f} MB", f"{tenth_mb:.0f} MB at a tenth")
                show(f"{what}, the gate's p99", f"{beside_ms:.1f} ms", f"{beside_ms / alone_ms:.1f} times that alone")


def time_imports(database: str, rows: int) -> dict[str, float]:
    files = {
        "/spend/import/": "tenant,daily,monthly,zone" + "".join(f"\nt{n},{n}.50,900,Asia/Tokyo" for n in range(rows)),
        "/prices/import/": "name,input,output,from" + "".join(f"\nm{n},0.{n},2.5,2027-01-31" for n in range(rows)),
    }
    times = {}
    with installation(database) as server, ThreadPoolExecutor(1) as pool:
        _warm_gate(server)
        with closing(server.sign_in(server.user("finance"))) as client:

            def upload(path: str, fields: dict[str, str]) -> None:
                response = form_post(client, path, fields, files={"file": ("rows.csv", files[path])})
                assert response.status_code == (302 if fields else 200), response.text

            for path in files:
                times[f"{path}, preview"] = _seconds(partial(upload, path, {}))
                job = pool.submit(_seconds, partial(upload, path, {"apply": ""}))
                times[f"{path}, slowest step meanwhile"] = max(_gate_until(server, job).latencies_s)
                times[f"{path}, import"] = job.result()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=5_000_000)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows of the export")
    parser.add_argument("--import-rows", type=int, default=IMPORT_ROWS)
    parser.add_argument("--database", choices=DATABASES, action="append", help="both by default")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    for database in options.database or DATABASES:
        if "pages" in options.only:
            sizes = ((options.steps // part, max(1, options.tenants // part)) for part in (10, 1))
            _compare(database, *(time_pages(database, *size) for size in sizes))
        if "export" in options.only:
            time_export(database, options.rows, options.tenants)
        if "import" in options.only:
            _compare(database, *(time_imports(database, options.import_rows // part) for part in (10, 1)))


if __name__ == "__main__":
    main()
