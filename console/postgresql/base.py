from typing import Any

import psycopg
from django.db.backends.postgresql import base

_SETTINGS = (
    # Compiling the fleet's ranking takes thirty times as long as running it.
    "SET jit = off; "
    # These free the jobs of a worker whose machine is lost within 15 s, where it would take two hours.
    "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5"
)


class DatabaseWrapper(base.DatabaseWrapper):
    def _configure_connection(self, connection: Any) -> bool:
        """Django calls it once for each new connection, and commits if it returns True."""
        super()._configure_connection(connection)  # type: ignore[misc]
        with connection.cursor() as cursor:
            cursor.execute(_SETTINGS)
        return True

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """One dead connection has all the pool's tested.

        The pool's own check doubles its pause after each dead one, so that a full pool would refuse callers for
        half a minute after PostgreSQL is back.
        """
        connection, pool = super().get_new_connection(conn_params), self.pool
        if pool is None:
            return connection
        try:
            pool.check_connection(connection)
        except psycopg.Error:
            connection.close()
            pool.putconn(connection)
            pool.check()
            return super().get_new_connection(conn_params)
        return connection
