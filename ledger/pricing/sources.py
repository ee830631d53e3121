"""Where list prices come from: the installed genai-prices, or a download that an admin asked for."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zlib
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import transaction

from ledger import audit, installation
from ledger.errors import Refused
from ledger.pricing.catalog import Catalog
from ledger.pricing.models import PriceList

FEED_URL = "https://genai-prices.pydantic.dev/v1/prices"
_CONVERT_TIMEOUT_S = 60
_HERE = Path(__file__).parent


def convert(*feed_url: str) -> bytes:
    """A catalog as JSON, made in another process."""
    command = [sys.executable, "-m", "ledger.pricing.convert", *feed_url]
    try:
        done = subprocess.run(command, cwd=_HERE.parents[1], capture_output=True, timeout=_CONVERT_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise Refused(f"The price list did not arrive in {_CONVERT_TIMEOUT_S} seconds.", status=503) from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refused(f"The price list could not be read: {cause}", status=503)
    return done.stdout


@cache
def bundled_catalog() -> Catalog:
    """The library's prices, converted once for each version of it and of the converter."""
    converter = zlib.crc32((_HERE / "convert.py").read_bytes() + (_HERE / "catalog.py").read_bytes())
    path = Path(settings.DATA_DIR) / "cache" / f"prices-{version('genai-prices')}-{converter:08x}.json"
    if not path.exists():
        document = convert()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(document)
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(path)
    return msgspec.json.decode(path.read_bytes(), type=Catalog)


@lru_cache(maxsize=1)
def _downloaded_catalog(digest: str) -> Catalog:
    stored = PriceList.objects.filter(digest=digest).first()
    return msgspec.json.decode(stored.document, type=Catalog) if stored else current_catalog()


def current_catalog() -> Catalog:
    """The last download, unless an upgrade has since brought newer prices."""
    bundled = bundled_catalog()
    digest = PriceList.objects.filter(as_of__gte=bundled.as_of).order_by("id").values_list("digest", flat=True).last()
    return _downloaded_catalog(digest) if digest else bundled


def feed_url() -> str:
    return os.environ.get("BRAKELINE_PRICES_URL") or FEED_URL


def refresh(actor: str) -> Catalog:
    """Downloads the list prices and uses them for calls from now on. Nothing else ever fetches prices."""
    document = convert(feed_url())
    catalog = msgspec.json.decode(document, type=Catalog)
    with transaction.atomic():
        PriceList.objects.all().delete()
        PriceList.objects.create(as_of=catalog.as_of, digest=hashlib.sha256(document).hexdigest(), document=document)
        installation.touch()
        audit.log(actor, "prices.refresh", "list prices", after={"models": catalog.size})
    return catalog


@transaction.atomic
def restore_bundled(actor: str) -> None:
    PriceList.objects.all().delete()
    installation.touch()
    audit.log(actor, "prices.restore", "list prices")
