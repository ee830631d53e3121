import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from django.db import Error, connection, transaction

from ledger.bulk import run
from ledger.jobs import only_one
from tests.support.processes import wait_for

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def is_free(job):
    with only_one(job) as mine:
        return mine


@pytest.mark.parametrize("where", [nullcontext, transaction.atomic])
def test_a_worker_that_freezes_loses_its_job(where):
    holding, thaw = threading.Event(), threading.Event()

    def freeze():
        try:
            with only_one("job", silence_s=2) as mine, where():
                assert mine
                run("SELECT 1")
                holding.set()
                thaw.wait()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        frozen = pool.submit(freeze)
        try:
            assert holding.wait(30)
            wait_for(lambda: is_free("job"))
        finally:
            thaw.set()
        assert isinstance(frozen.exception(), Error)


def test_connections_are_kept_alive_and_compile_no_query():
    assert run("SELECT current_setting('tcp_keepalives_idle'), current_setting('jit')") == [("5", "off")]


def test_a_connection_may_idle_again_once_its_job_is_done():
    assert is_free("job")
    assert run("SELECT current_setting('idle_session_timeout')") == [("0",)]
