"""The real gate and the real API in the test's process, on the test's clock."""

import csv
import io
from urllib.parse import quote

from django.test import Client

from agents import keys
from agents.finance import corrections
from ledger.models import Tenant
from ledger.spend import summaries
from tests.gate.harness import Harness, at

TEST_PRICES = {
    "input_usd": "2",
    "cache_read_usd": "0.20",
    "cache_write_usd": "2.50",
    "cache_write_1h_usd": "4",
    "output_usd": "10",
}


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


class Office(Harness):
    def __init__(self):
        super().__init__()
        self.http = Client(headers={"Authorization": f"Bearer {keys.create_key('admin')}"})

    def at(self, iso):
        self.now_ms = at(iso)
        return self

    def api(self, method, path, expect=200, **body):
        options = {} if method == "GET" else {"content_type": "application/json"}
        response = getattr(self.http, method.lower())(f"/api/v1/{quote(path)}", body, **options)
        assert response.status_code == expect, response.content
        return response.json() if response.content else None

    def price(self, name="test-model", **terms):
        return self.api("POST", "prices", name=name, **(terms or TEST_PRICES))

    def use(self, name="test-model", session=None, tenant="acme", request=None, record=None, **usage):
        """Reports a model call, in a session of its own unless one is named."""
        step = next(self._ids)
        report = {"id": step, "kind": "llm", "name": name, "usage": usage or None, **(record or {})}
        reply = self.send(session or step, tenant=tenant, record=[report], **(request or {}))
        assert hasattr(reply, "verdict"), reply
        return session or step

    def cost(self, name="test-model", provider=None, **usage):
        return self.money(self.use(name, record={"provider": provider}, **usage))[0]

    def pay(self, usd, name="gpt-4o", tenant="acme", **record):
        return self.use(name, tenant=tenant, record={"cost_usd": usd, **record})

    def reprice(self):
        for _ in corrections.work():
            pass

    def correct(self, first_day, last_day, **fields):
        asked = {"first_day": first_day, "last_day": last_day, "reason": "Agreed rate", "apply": True} | fields
        job = self.api("POST", "corrections", **asked)
        self.reprice()
        done = self.api("GET", f"corrections/{job['id']}")
        assert done["state"] == ("booked" if asked["apply"] else "previewed")
        return done["effects"]

    def tenant(self, name="acme"):
        return Tenant.objects.get(name=name)

    def fold(self):
        while summaries.fold():
            pass
