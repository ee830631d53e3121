"""The ready traps, whose tasks cannot be done, and the controls, whose tasks can."""

from types import ModuleType

from brakeline.testing.trap import Trap
from brakeline.testing.traps import controls, endless, failing, fruitless, stuck


def _in(*modules: ModuleType) -> dict[str, Trap]:
    return {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Trap)}


TRAPS = _in(fruitless, failing, endless, stuck)
CONTROLS = _in(controls)


def find_trap(name: str) -> Trap:
    known = TRAPS | CONTROLS
    try:
        return known[name.strip().lower().replace("-", "_")]
    except KeyError:
        raise ValueError(f"There is no trap {name!r}. Choose from: {', '.join(known)}") from None
