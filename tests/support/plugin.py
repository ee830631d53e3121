"""Loaded before conftest.py. Points Django at a throw-away data folder and at the database that --database names."""

import os
import tempfile
from contextlib import ExitStack

import django
import pytest
from django.conf import settings

from tests.support.processes import clean_env
from tests.support.services import NotInstalled, Postgres

DATABASES = ("sqlite", "postgres")
POSTGRES = pytest.StashKey()
MISSING = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--database", choices=DATABASES, help="run only the share of the tests that belongs to it")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--fault-rounds", type=int, default=1, help="how often each test of tests/faults strikes")
    parser.addoption("--fault-seed", type=int, default=0, help="chooses the load and the moments of the faults")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    cleanup = ExitStack()
    early_config.add_cleanup(cleanup.close)
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="brakeline-tests-"))
    for name in os.environ.keys() - clean_env().keys() - {"PYTHONPATH"}:
        del os.environ[name]
    os.environ.update(BRAKELINE_DATA_DIR=folder, DJANGO_SETTINGS_MODULE="console.settings")
    if early_config.known_args_namespace.database == "postgres":
        try:
            early_config.stash[POSTGRES] = postgres = cleanup.enter_context(Postgres())
            os.environ["BRAKELINE_DATABASE_URL"] = postgres.new_database()
        except NotInstalled as error:
            early_config.stash[MISSING] = str(error)
    if settings.DATABASES["default"]["ENGINE"].endswith("sqlite3"):
        # A file, since threads cannot share Django's default in-memory database in WAL mode.
        settings.DATABASES["default"]["TEST"] = {"NAME": f"{folder}/test.sqlite3"}
    os.environ.pop("BRAKELINE_DATABASE_URL", None)
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    django.setup()


def _databases_of(item):
    if chosen := getattr(item, "callspec", None) and item.callspec.params.get("database"):
        return {chosen}
    if {"postgres", "redis"} & set(item.fixturenames) or item.get_closest_marker("postgres"):
        return {"postgres"}
    if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
        return set(DATABASES)
    return {"sqlite"}


def pytest_collection_modifyitems(config, items):
    if database := config.getoption("database"):
        config.hook.pytest_deselected(items=[item for item in items if database not in _databases_of(item)])
        items[:] = [item for item in items if database in _databases_of(item)]
    if MISSING in config.stash:
        for item in items:
            item.add_marker(pytest.mark.skip(config.stash[MISSING]))


def _forbid_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("no_skips"):
        report.outcome = "failed"
        report.longrepr = f"Skipping is not allowed here. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)
