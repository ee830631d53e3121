"""The meters that one locked transaction reads and writes."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from django.db import transaction

from agents.hosts.models import Meter
from agents.rules.traffic.circuits import Circuit
from agents.rules.traffic.state import Traffic
from ledger import audit, clock, locks
from ledger.bulk import Table

_meters = Table(Meter)
_pack = msgspec.msgpack.Encoder().encode
_CHANGING = ("last_ms", "day", "used", "refused", "failing", "packed_traffic")


class Key(NamedTuple):
    account: int
    kind: str
    name: str
    caller: str = ""
    endpoint: str = ""


class Meters:
    def __init__(self, now_ms: int) -> None:
        self._now_ms = now_ms
        self._rows: dict[Key, Meter] = {}

    def load(self, keys: Iterable[Key]) -> None:
        """Read many with one statement, ahead of their use."""
        wanted = set(keys) - self._rows.keys()
        for row in _meters.select(Key._fields, wanted):
            self._rows[key_of(row)] = row
        for key in wanted - self._rows.keys():
            self._rows[key] = _meters.new(**key._asdict())

    def __getitem__(self, key: Key) -> Traffic:
        if key not in self._rows:
            self.load([key])
        return self._rows[key].traffic

    def flush(self) -> None:
        if not self._rows:
            return
        changed = []
        for row in self._rows.values():
            traffic = row.traffic
            if (packed := _pack(traffic)) != (row.packed_traffic or _UNUSED):
                row.packed_traffic, row.last_ms = packed, self._now_ms
                row.day = max(traffic.bucket.day, traffic.figures.day)
                row.used = traffic.bucket.used_on(row.day)
                row.refused = traffic.figures.refused if traffic.figures.day == row.day else 0
                row.failing = traffic.circuit.failures > 0
                changed.append(row)
        _meters.update([row for row in changed if row.id], _CHANGING)
        _meters.insert([row for row in changed if not row.id])


_UNUSED = _pack(Traffic())


def key_of(row: Meter) -> Key:
    return Key(row.account, row.kind, row.name, row.caller, row.endpoint)


def lock_account(account: int, timeout_ms: int = locks.PATIENT_MS) -> None:
    shared = account == Meter.SHARED
    locks.lock_tenants([] if shared else [account], shared=shared, timeout_ms=timeout_ms, skip_busy=False)


@transaction.atomic
def release(row: Meter, *, actor: str) -> None:
    """Close a circuit and end a slow-down, for a person who knows that the callee is well. Quotas stay as used."""
    lock_account(row.account)
    meters = Meters(clock.now_ms())
    traffic = meters[key_of(row)]
    traffic.circuit = Circuit()
    traffic.bucket.paused_until_ms, traffic.bucket.pauses, traffic.bucket.line = 0, 0, {}
    meters.flush()
    audit.log(actor, f"{row.kind}.release", row.name, tenant_id=row.account or None)
