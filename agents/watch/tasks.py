from celery import shared_task

from agents.config import current_config
from agents.watch import actions, caps, channels, delivery, hosts, routing, silence, surges, tidying, trips, unbooked
from agents.watch.backdating import PATROL, SURVEY
from ledger import clock
from ledger.jobs import only_one

SCHEDULE = {
    "agents.watch.tasks.react": 0.5,
    "agents.watch.tasks.send": 0.5,
    "agents.watch.tasks.patrol": 3.0,
    "agents.watch.tasks.survey": 30.0,
    "agents.watch.tasks.audit": 600.0,
}


@shared_task
def react() -> None:
    with only_one("watch: react") as mine:
        if mine:
            trips.watch_events(current_config(), clock.now_ms())
            actions.intervene()


@shared_task
def send() -> None:
    with only_one("watch: send") as mine:
        if mine:
            routing.route(clock.now_ms())
            delivery.start_senders(clock.now_ms())


@shared_task
def patrol() -> None:
    with only_one(PATROL) as mine:
        if mine:
            config = current_config()
            silence.watch_silence(config, clock.now_ms())
            unbooked.watch_unpriced(config, clock.now_ms())


@shared_task
def survey() -> None:
    with only_one(SURVEY) as mine:
        if mine:
            config = current_config()
            surges.watch_surges(config, clock.now_ms())
            caps.watch_all(config, clock.now_ms())
            hosts.watch_hosts(config, clock.now_ms())
            tidying.resolve_outgrown(clock.now_ms())
            channels.warm_up()


@shared_task
def audit() -> None:
    with only_one("watch: audit") as mine:
        if mine:
            unbooked.watch_providers(current_config(), clock.now_ms())
            tidying.forget_old(clock.now_ms())
