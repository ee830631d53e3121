"""erase one tenant's stored arguments and results for good"""

from argparse import ArgumentParser
from typing import Any

from agents.retention import erasing
from ledger.bulk import POSTGRESQL
from ledger.commands import PlainCommand
from ledger.errors import Refused
from ledger.models import Tenant


class Command(PlainCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", required=True, action="append", help="its exact name; may be repeated")
        parser.add_argument("--reason", default="", help="for the audit log")

    def handle(self, **options: Any) -> None:
        tenants = Tenant.objects.in_bulk(options["tenant"], field_name="name")
        if unknown := set(options["tenant"]) - tenants.keys():
            raise Refused(f"No tenant is named {min(unknown)!r}. Nothing was erased.")
        for tenant in tenants.values():
            erased = erasing.erase_payloads(tenant, "command line", options["reason"])
            self.stdout.write(f"Steps of {tenant.name} that lost their arguments and results: {erased:,}.")
        if not POSTGRESQL and not erasing.clear_journal():
            raise Refused("SQLite's journal still has copies, since a backup or a check is reading. Run this again.")
