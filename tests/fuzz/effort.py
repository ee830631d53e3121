"""Every run tries the same inputs. FUZZ_EFFORT=20 tries twenty times as many, and FUZZ_SEED=2 tries others."""

import os

EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))
