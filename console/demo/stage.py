"""Runs the demo's agents, each in a thread, through the SDK and the HTTP API as any other agent would."""

import logging
import time
from contextlib import suppress
from itertools import islice
from random import Random
from threading import Thread

from django.conf import settings
from django.db import connection

import brakeline
from agents import keys
from agents.config import current_config
from agents.models import ApiKey, KeyRole
from agents.watch.backdating import backdating
from console.demo import cast, marker_file
from console.demo.cast import Part
from console.demo.history import write_history

KEY_NAME = "demo agents"
OUTAGE_REST_S = 5

logger = logging.getLogger(__name__)


def open_stage(url: str) -> None:
    for earlier in ApiKey.objects.filter(name=KEY_NAME, revoked_ms=None):
        keys.revoke_key(earlier, cast.ACTOR)
    secret = keys.create_key(KeyRole.AGENT, name=KEY_NAME, created_by=cast.ACTOR)
    if not marker_file().exists():
        marker_file().touch()
        cast.set_up()
        key = current_config().keys[keys.fingerprint(secret)]
        Thread(target=_write_history, args=[key], name="demo history", daemon=True).start()
    client = brakeline.Client(url, secret, timeout_s=60, on_outage="closed", state_dir=settings.DATA_DIR / "sdk")
    for part in [*cast.HEALTHY, *cast.RUNAWAYS]:
        Thread(target=_perform_for_ever, args=[client, part], name=f"demo {part.agent}", daemon=True).start()


def _write_history(key: ApiKey) -> None:
    with backdating():
        write_history(key)
    connection.close()


def _perform_for_ever(client: brakeline.Client, part: Part) -> None:
    choose = Random()
    while True:
        rest_s = part.rest_s
        try:
            _perform(client, part, choose, part.sub_agents)
        except brakeline.Stopped as stopped:
            rest_s = OUTAGE_REST_S if stopped.rule == "outage" else rest_s
        except brakeline.BadKey:
            logger.warning("The demo's key was revoked, so %s has left the stage.", part.agent)
            return
        time.sleep(rest_s * choose.uniform(0.6, 1.4))


def _perform(client: brakeline.Client, part: Part, choose: Random, sub_agents: int) -> None:
    name = f"{part.session_prefix}-{choose.getrandbits(32):08x}"
    with client.session(name, tenant=part.tenant, agent=part.agent, labels={"version": "1.4"}) as session:
        for number, call in enumerate(islice(part.script(choose), part.max_calls)):
            if call.new_turn:
                session.next_turn()
            if 0 < number <= sub_agents:
                _perform(client, part, choose, 0)
            # Like the runaways they stand for, the scripts ignore every hint.
            with (
                suppress(brakeline.Skipped),
                session.step(call.kind, call.name, **call.options) as step,
            ):
                time.sleep(call.seconds)
                step.record(**call.outcome)
