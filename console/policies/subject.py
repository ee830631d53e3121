"""Which policy a request is about, and who may change it."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.urls import reverse

from agents.models import PolicyVersion
from agents.policies import Document, history
from brakeline.wire import MAX_ID_LENGTH
from console.accounts.access import Can, Visitor, can, require, visible
from ledger.models import Tenant


@dataclass
class Subject:
    """An agent's policy, or with `tenant`, its override. The policy itself concerns every tenant."""

    agent: str
    tenant: Tenant | None = None

    @classmethod
    def of(cls, request: HttpRequest) -> "Subject":
        agent, tenant = request.GET.get("agent", "default"), request.GET.get("tenant")
        if not 1 <= len(agent) <= MAX_ID_LENGTH:
            raise BadRequest(f"An agent's name is text of 1 to {MAX_ID_LENGTH} characters.")
        tenants = visible(request.user, Tenant.objects.all(), "pk")
        return cls(agent, get_object_or_404(tenants, name=tenant) if tenant else None)

    @cached_property
    def latest(self) -> PolicyVersion | None:
        return history(self.agent, self.tenant).first()

    @property
    def version(self) -> int:
        return self.latest.version if self.latest else 0

    @property
    def document(self) -> Document:
        return self.latest.document if self.latest else {}

    def document_at(self, version: int) -> Document:
        row = history(self.agent, self.tenant).filter(version=version).first()
        return row.document if row else {}

    @property
    def query(self) -> str:
        return urlencode({"agent": self.agent} | ({"tenant": self.tenant.name} if self.tenant else {}))

    def url(self, name: str = "policy") -> str:
        return f"{reverse(name)}?{self.query}"

    def is_editable_by(self, user: Visitor) -> bool:
        return can(user, Can.EDIT_POLICIES, everywhere=self.tenant is None)

    def require_editor(self, user: Visitor) -> None:
        require(user, Can.EDIT_POLICIES, everywhere=self.tenant is None)
