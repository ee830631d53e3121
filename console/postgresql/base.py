from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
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
