"""Bodies that are too large, too deep, or small only until they are unpacked or parsed."""

import gzip
import re
from pathlib import Path

import pytest

MIB = 2**20
MOST_GROWTH_MIB = 250
JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="Needs Linux's memory figures")


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def attacks():
    """A gigabyte in members of a megabyte each, which is quick to make."""
    bomb = gzip.compress(b" " * MIB) * 1024
    yield "declared", JSON, b" " * 40 * MIB
    yield "chunked", JSON, [b" " * MIB] * 70
    yield "deep arrays", JSON, b"[" * 2 * MIB
    yield "deep objects", JSON, b'{"a":' * 500_000 + b"1" + b"}" * 500_000
    yield "wide", JSON, b'{"resourceSpans":[' + b"{}," * MIB + b"{}]}"
    yield "wide and unfinished", JSON, b'{"session":"s","check":{"id":"a","args":[' + b"{}," * MIB + b"{}]}}"
    yield "many items", JSON, b"[" + b"0," * (2 * MIB - 9) + b"0]"
    yield "gzip bomb", JSON | GZIP, bomb
    yield "gzip bomb in protobuf", PROTOBUF | GZIP, bomb
    yield "twice gzipped", JSON | {"Content-Encoding": "gzip, gzip"}, gzip.compress(bomb)
    yield "empty messages", PROTOBUF | GZIP, gzip.compress(b"\n\0" * 15 * MIB)


def test_they_are_refused_within_a_memory_cap(new_server):
    server = new_server()
    doors = [
        ("POST", "/api/v1/steps", server.agent_key),
        ("POST", "/api/v1/visits", server.agent_key),
        ("POST", "/v1/traces", server.agent_key),
        ("PUT", "/api/v1/policies/bot", server.admin_key),
        ("PUT", "/api/v1/policies/bot", "not a key"),
    ]
    server.step("acme", "chat", check={"id": "a", "kind": "llm", "name": "gpt-4o"})
    before = peak_mib(server.web)
    for name, headers, body in attacks():
        for method, path, key in doors:
            sent = headers | {"Authorization": f"Bearer {key}", "Connection": "close"}
            response = server.http.request(method, path, content=body, headers=sent)
            assert response.status_code in (400, 401, 413, 415), (path, name, response.text[:300])
            assert peak_mib(server.web) - before < MOST_GROWTH_MIB, (path, name)
    assert server.step("acme", "chat", check={"id": "b", "kind": "llm", "name": "gpt-4o"})["verdict"] == "allow"
    assert "Traceback" not in server.log
