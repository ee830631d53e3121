"""Stand-ins for agents and for the person at the browser."""

from urllib.parse import quote

from tests.support.server import unique


class Agent:
    """Takes steps on a real server, for one tenant."""

    def __init__(self, server, tenant):
        self.server, self.tenant = server, tenant
        self.fleet = f"/?tenant={quote(tenant, safe='')}"

    def check(self, session, name="lookup", kind="tool", args=None, id=None, **fields):
        check = {"id": id or unique("step"), "kind": kind, "name": name, "args": args}
        return self.server.step(self.tenant, session, check=check, **fields)

    def call(self, session, name="lookup", kind="tool", args=None, record=None, **fields):
        """A call that makes progress, unless `record` says what else came of it."""
        id = unique("step")
        reply = self.check(session, name, kind, args or {"id": id}, id, **fields)
        if reply["verdict"] == "allow":
            outcome = record or {"result": f"item {id}", "useful": True}
            self.server.step(self.tenant, session, record=[{"id": id, **outcome}])
        return reply

    def think(self, session, **fields):
        usage = {"input_tokens": 1500, "output_tokens": 50}
        return self.call(session, "gpt-4o", "llm", record={"usage": usage}, **fields)

    def search_in_vain(self, session, times=4, **fields):
        for number in range(times):
            self.think(session, **fields)
            self.call(session, "search_kb", args={"query": f"退款 {number}"}, record={"result": {"results": []}})

    def state(self, session):
        return self.server.session(self.tenant, session)["state"]


def connected(page):
    page.wait_for_selector("body[data-connected]")
    return page


def row(page, session):
    return page.locator("table.sessions tr", has=page.get_by_role("link", name=session, exact=True))


def open_session(page, session):
    page.get_by_role("link", name=session, exact=True).click()
    page.wait_for_selector("#diagnosis")
    return connected(page)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def listed(page):
    return page.locator("table.sessions a.name")
