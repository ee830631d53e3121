"""Healthy agent traffic: model calls and tool calls in turn, each request one record and one check."""

import itertools
import random
import string
from collections.abc import Iterator

from tests.support.server import Server, unique

CLIENTS = 64
SESSIONS = 2000
TENANTS = 20

_random = random.Random(0)
_WORDS = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9))) for _ in range(5000)]
_QUERIES = [" ".join(_random.choices(_WORDS, k=5)).encode() for _ in range(9973)]
_TEXTS = [" ".join(_random.choices(_WORDS, k=30)).encode() for _ in range(10_007)]
_TOOLS = (b"search_kb", b"lookup_order", b"read_article")

_MODEL_CHECK = (
    b'"check":{"id":"%d","kind":"llm","name":"gpt-4o-mini","provider":"openai","digest":"%x",'
    b'"estimate":{"input_tokens":1200,"max_output_tokens":500,"can_clamp":true}}}'
)
_MODEL_RECORD = b'"record":[{"id":"%d","duration_ms":900,"usage":{"input_tokens":1180,"output_tokens":%d}}],'
_TOOL_CHECK = b'"check":{"id":"%d","kind":"tool","name":"%b","args":{"query":"%b","limit":5}}}'
_TOOL_RECORD = b'"record":[{"id":"%d","status":200,"duration_ms":120,"result":{"total":1,"results":["%b"]}}],'
_REPORT = b'{"id":"%d","kind":"llm","name":"gpt-4o-mini","usage":{"input_tokens":1180,"output_tokens":%d}}'


def prepare(server: Server) -> None:
    """Every limit is checked, and none is reached."""
    server.manage("PUT", "policies", "bench", max_steps=10**7, max_tokens=10**11, max_cost_usd="100000")
    for number in range(TENANTS):
        server.manage("PUT", "tenants", f"load-{number}", daily_cap_usd="1000000", monthly_cap_usd="9000000")


def allowed(reply: bytes) -> bool:
    return reply.startswith(b'{"verdict":"allow"')


def steps(clients: int = CLIENTS, sessions: int = SESSIONS, tenants: int = TENANTS) -> list[Iterator[bytes]]:
    """A script for each client, which takes its share of the sessions in turn."""
    openings = _openings(sessions, tenants)
    return [_steps(openings[number::clients], random.Random(number)) for number in range(clients)]


def reports(clients: int, size: int) -> list[Iterator[bytes]]:
    """Arrays of `size` finished calls that never asked first."""

    def script(openings: list[bytes]) -> Iterator[bytes]:
        items = (
            b'%b"record":[%b]}' % (opening, _REPORT % (number, 20 + number % 90))
            for number, opening in enumerate(itertools.cycle(openings))
        )
        while True:
            yield b"[%b]" % b",".join(itertools.islice(items, size))

    openings = _openings(SESSIONS, TENANTS)
    return [script(openings[number::clients]) for number in range(clients)]


def _openings(sessions: int, tenants: int) -> list[bytes]:
    run = unique("run").encode()
    opening = b'{"tenant":"load-%d","session":"%b-%d","agent":"bench",'
    return [opening % (_random.randrange(tenants), run, number) for number in range(sessions)]


def _steps(openings: list[bytes], choose: random.Random) -> Iterator[bytes]:
    for number in itertools.count():
        for place, opening in enumerate(openings):
            pick = choose.getrandbits(48)
            if (number + place) % 2:
                record = _MODEL_RECORD % (number - 1, 20 + pick % 90)
                check = _TOOL_CHECK % (number, _TOOLS[pick % 3], _QUERIES[pick % len(_QUERIES)])
            else:
                record = _TOOL_RECORD % (number - 1, _TEXTS[pick % len(_TEXTS)])
                check = _MODEL_CHECK % (number, pick)
            yield opening + (record if number else b"") + check
