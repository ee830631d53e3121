"""The base of the management commands that are also commands of `brakeline`."""

from django.core.management import BaseCommand


class PlainCommand(BaseCommand):
    """Starts without Django's checks, and keeps Django's own options out of its help."""

    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
