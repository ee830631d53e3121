import pytest

from agents.otlp.spans import JSON, PROTOBUF
from tests.gate.conftest import gate  # noqa: F401
from tests.otlp.spans import Exporter


@pytest.fixture
def otlp(server, tenant):
    return Exporter(server, tenant)


@pytest.fixture(params=[PROTOBUF, JSON], ids=["protobuf", "json"])
def either(request, embedded_server, tenant):
    """An exporter in each encoding."""
    return Exporter(embedded_server, tenant, request.param)
