"""Fixtures for every area. docs/contributing.md describes them."""

import shutil
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from console.accounts import people
from tests.support.plugin import DATABASES, POSTGRES
from tests.support.server import Server, unique
from tests.support.services import NotInstalled, Postgres, Redis

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def _service(kind):
    try:
        service = kind()
    except NotInstalled as error:
        pytest.skip(str(error))
    with service:
        yield service


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    if POSTGRES in pytestconfig.stash:
        yield pytestconfig.stash[POSTGRES]
    else:
        with _service(Postgres) as service:
            yield service


@pytest.fixture(scope="session")
def redis():
    with _service(Redis) as service:
        yield service


@pytest.fixture(params=DATABASES)
def database(request):
    """Runs a test once for each way of running."""
    return request.param


def _new_server(request, database, **options):
    if database == "postgres":
        for option, service in (("database_url", "postgres"), ("redis_url", "redis")):
            if option not in options:
                options[option] = request.getfixturevalue(service).new_database()
    return Server(request.getfixturevalue("tmp_path_factory").mktemp("server"), **options)


@pytest.fixture(scope="session")
def shared_servers(request):
    with ExitStack() as stack:
        yield cache(lambda database: stack.enter_context(_new_server(request, database)))


@pytest.fixture
def server(shared_servers, database):
    with shared_servers(database).showing_new_log_lines() as shared:
        yield shared


@pytest.fixture
def embedded_server(shared_servers):
    with shared_servers("sqlite").showing_new_log_lines() as shared:
        yield shared


@pytest.fixture
def new_server(request):
    with ExitStack() as stack:

        def start(database="sqlite", **options):
            own = stack.enter_context(_new_server(request, database, **options).showing_new_log_lines())
            return stack.enter_context(own)

        yield start


@pytest.fixture
def own_server(new_server, database):
    return new_server(database)


@pytest.fixture
def tenant():
    return unique("tenant")


@pytest.fixture
def client_as(db):
    from django.test import Client

    def sign_in(role="admin", tenants=()):
        client = Client()
        client.user = people.add("tests", unique(role), role, [str(each) for each in tenants])
        client.force_login(client.user)
        return client

    return sign_in


# Playwright's synchronous API keeps an event loop running in this thread, which breaks asyncio and Django's
# database checks in other tests. So the browser lives for one test only.
@pytest.fixture
def browser():
    program = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def open_page(browser):
    problems = []

    def open_(server, path="/", role="admin", tenants=(), **context_options):
        context = browser.new_context(base_url=server.url, **context_options)
        if role:
            client = server.sign_in(server.user(role, tenants))
            context.add_cookies([{"name": k, "value": v, "url": server.url} for k, v in client.cookies.items()])
            client.close()
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.goto(path)
        return page

    yield open_
    assert not problems, "A script failed, or the page broke its content security policy"
