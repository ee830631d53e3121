from agents import evaluation
from agents.watch.models import Progress
from ledger import clock


def worker_lag_ms() -> int:
    """How far the workers are behind. It grows while none runs, even if no agent does either."""
    pulse_ms = Progress.objects.values_list("read_ms", flat=True).first()
    return max(evaluation.lag_ms(), 0 if pulse_ms is None else clock.now_ms() - pulse_ms)
