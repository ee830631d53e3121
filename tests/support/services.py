"""Throw-away PostgreSQL and Redis servers on free loopback ports."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.processes import Process, free_port, listening


class NotInstalled(Exception):
    pass


def postgres_program(name):
    """Debian keeps the server's programs off the PATH."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        raise NotInstalled("PostgreSQL is not installed")
    return found


class Service(Process):
    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Service):
    stop_signal = signal.SIGINT

    def __init__(self):
        initdb, postgres = postgres_program("initdb"), postgres_program("postgres")
        self.folder = Path(tempfile.mkdtemp(prefix="brakeline-postgres-"))
        self.port = free_port()
        self._numbers = itertools.count()
        options = {"cwd": self.folder}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            options["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        data = self.folder / "data"
        subprocess.run(
            [initdb, data, "--username=brakeline", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"],
            check=True,
            stdout=subprocess.DEVNULL,
            **options,
        )
        command = [postgres, "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", "", "-N", 200]
        super().__init__(command, self.folder / "log", **options)

    def url(self, database="postgres"):
        return f"postgresql://brakeline@127.0.0.1:{self.port}/{database}"

    def ready(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"brakeline_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Service):
    """Keeps nothing on disk, so a restart empties it."""

    def __init__(self):
        program = shutil.which("redis-server")
        if not program:
            raise NotInstalled("Redis is not installed")
        self.folder = Path(tempfile.mkdtemp(prefix="brakeline-redis-"))
        self.port = free_port()
        self._numbers = itertools.count()
        command = [program, "--bind", "127.0.0.1", "--port", self.port, "--save", "", "--databases", 256]
        super().__init__(command, self.folder / "log", cwd=self.folder)

    def ready(self):
        return listening(self.port)

    def new_database(self):
        return f"redis://127.0.0.1:{self.port}/{next(self._numbers)}"
