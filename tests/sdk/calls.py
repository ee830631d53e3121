import json
from itertools import count

import brakeline

_numbers = count()


def call(session, **outcome):
    """One tool call that makes progress."""
    number = next(_numbers)
    with session.step("tool", "read", args={"page": number}) as step:
        step.record(f"Chapter {number} of the book", **outcome)
    return step


def spend(session, usd):
    with session.step("llm", "gpt-4o", estimate={"cost_usd": usd}) as step:
        step.record(cost_usd=usd)
    return step


def until_stopped(action, most=100):
    """How many times the action ran, and the stop that ended it."""
    for done in range(most):
        try:
            action()
        except brakeline.Stopped as stopped:
            return done, stopped
    raise AssertionError(f"Not stopped in {most} calls")


def requests_in(relay):
    documents = [json.loads(body) for body in relay.bodies if body]
    return [request for each in documents for request in (each if isinstance(each, list) else [each])]


def records_in(relay):
    return list({each["id"]: each for request in requests_in(relay) for each in request.get("record", ())}.values())
