"""`brakeline probe`: a container's health check. It loads no Django, since it runs every few seconds."""

import time

import httpx

from console import environment
from ledger.errors import Refused

PULSE_MAX_AGE_S = 60


def probe(process: str) -> None:
    folder = environment.data_dir()
    if process == "web":
        try:
            httpx.get(f"{environment.last_url(folder)}/healthz", timeout=5, trust_env=False).raise_for_status()
        except httpx.HTTPError as error:
            raise Refused(f"The web process is not ready: {error}") from None
        return
    pulse = environment.pulse_file(folder, process)
    if not pulse.exists() or time.time() - pulse.stat().st_mtime > PULSE_MAX_AGE_S:
        raise Refused(f"No {process} of {folder} has done any work in the last {PULSE_MAX_AGE_S} seconds.")
