"""Ages out arguments and results, then steps. Sessions, counters and rollups stay for ever."""
