from tests.support.server import Server

LOSE_A_FULL_POOL = """
from django.db import connection
cursor = connection.cursor()
for spare in [connection.pool.getconn() for _ in range(12)]:
    connection.pool.putconn(spare)
cursor.execute(
    "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
)
print(connection.copy().cursor().execute("SELECT 'served'").fetchone()[0])
"""


def test_the_first_caller_after_every_connection_was_cut_is_served(postgres, tmp_path):
    assert Server(tmp_path, postgres.new_database()).python(LOSE_A_FULL_POOL) == "served"
