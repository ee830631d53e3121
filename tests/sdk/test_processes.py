import sys
from decimal import Decimal

import pytest

START = """
import asyncio, multiprocessing, os, brakeline
client = brakeline.Client(timeout_s=60)
session = client.session("chat", tenant=os.environ["TENANT"])
asyncio.run(session.abegin("tool", "warm")).record("up")
"""


def test_four_forked_children_report_a_hundred_steps_each(program, figures):
    printed = program(f"""{START}
children = []
for _ in range(4):
    if not (pid := os.fork()):
        for number in range(99):
            session.report("tool", "work", args=number, result=os.urandom(8).hex())
        asyncio.run(session.abegin("llm", "gpt-4o")).record(cost_usd=0)
        os._exit(0 if client.flush() else 1)
    children.append(pid)
print([os.waitpid(pid, 0)[1] for pid in children])
""")
    assert (printed, figures()["steps"]) == ("[0, 0, 0, 0]", 401)


def test_a_multiprocessing_child_and_an_open_step_are_flushed_at_exit(program, connect, figures):
    program(f"""{START}
child = multiprocessing.get_context("fork").Process(target=lambda: session.report("tool", "buy", cost_usd="1"))
child.start()
child.join()
still_open = session.begin("llm", "gpt-4o", estimate={{"cost_usd": "2"}})
""")
    assert connect().flush()
    assert (Decimal(figures()["spent_usd"]), Decimal(figures()["held_usd"])) == (3, 0)


@pytest.mark.parametrize("code", ["import brakeline", "import brakeline; brakeline.Client()"])
def test_starting_loads_nothing_heavy_and_starts_no_thread(program, code):
    printed = program(f"""
import sys, threading
before = set(sys.modules)
{code}
print(threading.active_count(), *{{name.partition(".")[0] for name in sys.modules.keys() - before}})
""")
    threads, *loaded = printed.split()
    assert threads == "1" and not {"asyncio", "ssl", "sqlite3", "email"} & set(loaded)
    assert set(loaded) - sys.stdlib_module_names <= {"brakeline", "msgspec", "typing_extensions"}
