"""`brakeline demo`: made-up tenants, a month of history, and scripted agents that run through the real SDK."""

from pathlib import Path

from django.conf import settings


def marker_file() -> Path:
    """Present in any data folder that holds demo data, however that folder is served later."""
    return Path(settings.DATA_DIR) / "demo-data"


def start(url: str) -> None:
    from console.demo.stage import open_stage

    open_stage(url)
