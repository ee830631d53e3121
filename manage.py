#!/usr/bin/env python3
"""Django's management commands, for a checkout. An installed copy has `brakeline manage`."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parent / "sdk"))
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"

    from django.core.management import execute_from_command_line

    execute_from_command_line()
