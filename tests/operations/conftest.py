import pytest

from tests.gate.conftest import gate
from tests.support.server import Server

__all__ = ["gate"]


@pytest.fixture
def blank(request, tmp_path_factory):
    """Makes installations that no command has touched and that are not running. `with` starts one."""

    def make(database, **env):
        url = request.getfixturevalue("postgres").new_database() if database == "postgres" else None
        return Server(tmp_path_factory.mktemp("blank"), url, **env)

    return make
