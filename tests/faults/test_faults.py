"""Each fault strikes real processes under load. `Drill.run` says what must hold afterwards."""

from contextlib import contextmanager

from tests.faults.drill import frozen, supervise, unable_to_write


def test_kill_9_of_a_web_process(drill):
    @contextmanager
    def fault(traffic):
        drill.server.web.kill()
        yield
        if drill.server.embedded:
            traffic.suffer("cut")
        else:
            traffic.flow(20)
        drill.server.web.start()

    drill.run(fault)


def test_kill_9_of_the_worker_and_beat(cluster):
    @contextmanager
    def fault(traffic):
        cluster.server.worker.kill()
        traffic.flow(20)
        cluster.server.beat.kill()
        yield
        traffic.flow(20)
        cluster.server.start()

    cluster.run(fault)


def test_kill_9_of_postgresql(cluster):
    @contextmanager
    def fault(traffic):
        cluster.postgres.kill()
        yield
        traffic.suffer(503)
        supervise(cluster.postgres)

    cluster.run(fault)


def test_redis_hangs_then_stops_and_comes_back_empty(cluster):
    @contextmanager
    def fault(traffic):
        with frozen(cluster.redis):
            traffic.flow(40)
        cluster.redis.kill()
        yield
        traffic.until(lambda: "killed-during" in traffic.ended[-1], "a kill without Redis")
        traffic.flow(40)
        cluster.redis.start()

    cluster.run(fault)


def test_a_full_disk(drill):
    @contextmanager
    def fault(traffic):
        with unable_to_write(drill.postgres or drill.server.web):
            yield
            traffic.suffer(503, 30)
        if drill.postgres:
            supervise(drill.postgres)

    drill.run(fault)


@contextmanager
def write_lock_of(server):
    with server.connect() as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_a_database_that_hangs_is_answered_for(drill):
    @contextmanager
    def fault(traffic):
        with frozen(drill.postgres) if drill.postgres else write_lock_of(drill.server):
            yield
            # Inside the 20 s for which SQLite waits for its lock.
            traffic.suffer(503, 16, timeout_s=18)

    drill.run(fault)


def test_a_database_that_is_slow_to_commit(cluster):
    @contextmanager
    def fault(traffic):
        with cluster.server.connect() as connection:
            connection.execute(
                "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS "
                "'BEGIN PERFORM pg_sleep(0.4); RETURN NULL; END';"
                "CREATE TRIGGER slow AFTER INSERT ON agents_backlog EXECUTE FUNCTION dawdle()"
            )
            yield
            traffic.flow(12)
            connection.execute("DROP FUNCTION dawdle CASCADE")

    cluster.run(fault)


def test_a_web_process_that_hangs_with_a_lock_loses_it(cluster):
    """As when its machine is lost: PostgreSQL sees no closed connection."""
    server = cluster.server
    holders = (
        "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted "
        "AND application_name = 'brakeline writer' AND state_change < now() - interval '0.3 s'"
    )

    @contextmanager
    def fault(traffic):
        def caught_with_the_lock():
            with frozen(server.web):
                server.query("SELECT pg_sleep(0.5)")
                if not server.query(holders):
                    return False
                body = {"tenant": "other", "session": "s"}
                traffic.until(lambda: server.post_steps(body, url=server.second_url).is_success, "the other process")
            return True

        yield
        traffic.until(caught_with_the_lock, "the process to hang inside a transaction")

    cluster.run(fault)


def test_a_clock_that_steps_back(drill):
    steps_back_s = []

    @contextmanager
    def fault(traffic):
        # Within the hour, then into another day.
        for seconds in (600, 25 * 3600):
            steps_back_s.append(seconds)
            drill.shift_clocks(-sum(steps_back_s))
            traffic.flow(40)
        yield

    drill.run(fault)
    assert drill.server.query("SELECT max(started_ms) - min(started_ms) FROM agents_step")[0][0] > 24 * 3600_000
