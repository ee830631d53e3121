import csv
import io
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from tests.support.processes import wait_for
from tests.support.server import unique

# At 4 KB each, far more than the pipes and sockets on the way can hold.
ROWS = 3000


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_restart_during_an_export_leaves_no_file_that_passes_for_whole(drill):
    server, tenant = drill.server, unique("books")
    record = [{"id": "a", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.01"}]
    wide = {f"label {n}".ljust(60, "."): "a long value. " * 14 for n in range(15)}
    for start in range(0, ROWS, 250):
        rows = range(start, start + 250)
        body = [{"tenant": tenant, "session": f"s{n}", "labels": wide | {"n": str(n)}, "record": record} for n in rows]
        wait_for(lambda body=body: server.post_steps(body).text.count('"state"') == len(body), 120)
    finance, today = server.sign_in(server.user("finance", [tenant])), datetime.now(UTC).date()
    address = f"/spend/export/?from={today - timedelta(1)}&to={today + timedelta(1)}&format=csv&by=day"

    @contextmanager
    def fault(traffic):
        with finance.stream("GET", address, timeout=180) as download:
            chunks = download.iter_raw()
            next(chunks)
            yield
            children = server.web.family()[1:]
            assert children, "A large export is made by a process of its own"
            # The web process alone, so that the exporter is orphaned.
            server.web.popen.kill()
            server.web.popen.wait()
            with pytest.raises(httpx.TransportError):
                list(chunks)
        server.web.start()
        wait_for(lambda: all(map(has_ended, children)), what="the orphaned exporter to end")

    drill.run(fault)
    rows = list(csv.DictReader(io.StringIO(finance.get(address, timeout=180).content.decode("utf-8-sig"))))
    assert (len(rows), sum(Decimal(row["cost_usd"]) for row in rows)) == (ROWS, ROWS * Decimal("0.01"))
