import gzip
import json

from bench.parity import compare


def steps(count, tool, args, result, **fields):
    return [{"turn": 1, "tool": tool, "args": args(n), "result": result(n), **fields} for n in range(count)]


RUNS = {
    "reworded": steps(9, "search", lambda n: {"query": f"refund rule {n}"}, lambda n: "[]"),
    "paging": steps(30, "list", lambda n: {"page": n}, lambda n: f"customers {n * 50} to {n * 50 + 49}"),
    "failing": steps(9, "fetch", lambda n: {"id": n}, lambda n: "Timed out", error=True),
    "long results": steps(9, "read", lambda n: {"path": "log"}, lambda n: "line\n" * 5000),
    "secrets": steps(9, "sign_in", lambda n: {"password": f"hunter{n}"}, lambda n: f"Welcome, member {n}"),
}


def test_the_sdk_and_the_gate_refuse_where_replay_does(server, tmp_path):
    path = tmp_path / "runs.jsonl.gz"
    lines = [json.dumps({"id": name, "steps": run}) for name, run in RUNS.items()]
    path.write_bytes(gzip.compress("\n".join(lines).encode()))
    assert compare(server, [path]) == (5, 3, [])
