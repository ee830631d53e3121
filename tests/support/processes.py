import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, timeout_s=30, what=None):
    """Polls until `condition()` is truthy, and returns that value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout_s} s for {what or condition}; it last gave {value!r}")
        time.sleep(0.05)
    return value


def clean_env(**extra):
    """This shell's environment, less anything that could point a test at a real installation."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("BRAKELINE_", "DJANGO_", "PYTHONPATH"))}
    return kept | {name: str(value) for name, value in extra.items()}


class Process:
    """A child that logs to a file and can be stopped, killed and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log_path, **options):
        self.command, self.log_path, self.options = [str(part) for part in command], Path(log_path), options
        self.popen = None

    def ready(self):
        return True

    def launch(self):
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        return self

    def ready_or_fail(self):
        assert self.running, f"{self.command} ended with {self.popen.returncode}:\n{self.log}"
        return self.ready()

    def wait_until_ready(self):
        wait_for(self.ready_or_fail, 180, f"{self.command} to start")
        return self

    def start(self):
        return self.launch().wait_until_ready()

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def pid(self):
        return self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def stop(self):
        """Asks it to end, and kills it if it has not within a minute."""
        if self.running:
            self.popen.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(60)
            self.kill()

    def family(self):
        """Its id, then its children's. PostgreSQL's children leave its process group."""
        lists = []
        for path in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                lists.append(path.read_text())
        return [self.pid, *map(int, " ".join(lists).split())]

    def signal_family(self, number):
        for pid in self.family():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        """kill -9."""
        if self.running:
            self.signal_family(signal.SIGKILL)
            self.popen.wait()
