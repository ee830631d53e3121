"""PostgreSQL keeps the gate's plans, so one made for a tiny table must also suit a huge one."""

import re

import pytest
from django.db import connection

from ledger.bulk import fast_transaction, run

pytestmark = pytest.mark.postgres


def work(gate, sessions):
    for session in sessions:
        gate.call(session=session, usd="0.01")
        gate.call("http", "api.example.org", session=f"{session}-helper", parent=session)
        gate.check("tool", session=session, labels={"release": "1"})
        gate.order(session, "paused")


def scans(node):
    if "Relation Name" in node or "Index Name" in node:
        yield node
    for child in node.get("Plans", ()):
        yield from scans(child)


@pytest.mark.parametrize("rows_when_analysed", [None, 0, 1, 20])
def test_every_row_is_found_by_its_whole_key(gate, rows_when_analysed):
    if rows_when_analysed is not None:
        work(gate, [f"early-{number}" for number in range(rows_when_analysed)])
        connection.cursor().execute("ANALYZE")
    work(gate, ["late"])

    read = set()
    for name, sql in run("SELECT name, statement FROM pg_prepared_statements WHERE statement ~ ' given'"):
        with fast_transaction(), connection.cursor() as cursor:
            cursor.execute(f"EXPLAIN (FORMAT JSON) EXECUTE {name}('[]')")
            [[[explained]]] = cursor.fetchall()
        wanted = set(re.findall(r'kept\."(\w+)" (?:=|BETWEEN)', sql)) or {"id"}
        for scan in scans(explained["Plan"]):
            if scan["Node Type"] not in ("ModifyTable", "Bitmap Heap Scan"):
                assert wanted <= set(re.findall(r"\w+", scan.get("Index Cond", ""))), (sql, scan)
            read.add(scan.get("Relation Name"))
    assert read >= {"agents_session", "agents_step", "ledger_tenant", "ledger_counter", "hosts_meter"}
