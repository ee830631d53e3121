"""Times what counting costs the gate, beside a whole check, and a scrape, beside the readiness probe.

python -m bench.metrics [--steps 500000] [--database sqlite]
"""

import argparse
from statistics import median

from bench.installations import DATABASES, installation
from bench.trials import check_s, seconds

COUNTING = """
import asyncio, time
from agents.watch.meter import Meter
from brakeline.wire import Reply

async def count(meter=Meter(), reply=Reply(verdict="allow")):
    began = time.process_time()
    for _ in range(100_000):
        meter.observe(time.perf_counter(), reply)
    print((time.process_time() - began) / 100_000)

asyncio.run(count())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500_000, help="stored steps")
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    options = parser.parse_args()
    with installation(options.database, options.steps) as server:
        counting_s = float(server.python(f"exec({COUNTING!r}, {{}})"))
        share = counting_s / median(check_s(server) for _ in range(51))
        print(f"Counting a request: {counting_s * 1e6:.2f} us, {share:.3%} of a check")
        headers = {"Authorization": f"Bearer {server.key('metrics')}"}
        scrape_s, probe_s = (
            median(
                seconds(lambda path=path: server.http.get(path, headers=headers).raise_for_status()) for _ in range(9)
            )
            for path in ("/metrics", "/healthz")
        )
        print(f"A scrape: {scrape_s * 1000:.0f} ms, {scrape_s / probe_s:.1f}x the readiness probe")


if __name__ == "__main__":
    main()
