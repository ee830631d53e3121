"""The installation's metrics. All come from the database, so every web process gives the same figures.

Spend and tokens are gauges: they fall when a real cost replaces an estimate, which Prometheus would take for a
counter's restart and report as a surge of the whole total.
"""

from collections.abc import Iterator, Mapping
from datetime import date
from heapq import nlargest
from itertools import accumulate, product
from typing import get_args

from django.db.models import Count, Sum
from prometheus_client import Metric, registry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from agents.config import current_config
from agents.models import Session, State
from agents.watch.lag import worker_lag_ms
from agents.watch.meter import BUCKETS_S, Totals
from agents.watch.models import Alert, Delivery, Severity, Status
from brakeline.wire import Layer, Verdict
from ledger import clock
from ledger.books import read_budgets
from ledger.models import Counter, Installation, Rollup, Tenant
from ledger.money import NANOS_PER_USD
from ledger.rollups import NOTHING, summed
from ledger.spend.days import Days
from ledger.spend.reading import Spend, reading

# Callers invent the names of tenants and models, so only this many of each become labels.
MOST_NAMED = 20
ERROR_STATUSES = (400, 401, 403, 405, 409, 413, 429, 500, 503)
TOKEN_TYPES = ("input", "cache_read", "cache_write", "output")


class Collector(registry.Collector):
    def collect(self) -> list[Metric]:
        config = current_config()
        with reading() as spend:
            return [*_gate(), *_spend(spend), *_caps(config.installation), *_sessions(), *_workers()]


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"brakeline_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _gate() -> Iterator[Metric]:
    """Every series is there from the start, because Prometheus cannot see the rise of one that is new."""
    totals = Totals()
    verdicts = CounterMetricFamily("brakeline_verdicts", "Answers to checks.", labels=["verdict", "layer"])
    for verdict, layer in product(get_args(Verdict), (None, *get_args(Layer))):
        verdicts.add_metric([verdict, layer or "none"], totals.of("verdict", verdict, layer))
    visits = CounterMetricFamily("brakeline_visits", "Answers to your own services about callers.", labels=["answer"])
    for allowed in (True, False):
        visits.add_metric(["allowed" if allowed else "refused"], totals.of("visit", allowed))
    errors = CounterMetricFamily("brakeline_gate_errors", "Requests and items that got an error.", labels=["status"])
    for status in ERROR_STATUSES:
        errors.add_metric([str(status)], totals.of("error", status))
    counts = accumulate(totals.of("bucket", bound) for bound in BUCKETS_S)
    latency = HistogramMetricFamily(
        "brakeline_gate_duration_seconds",
        "From a request's arrival at the gate to its answer, the commit included.",
        buckets=list(zip(map(floatToGoString, BUCKETS_S), counts, strict=True)),
        sum_value=totals.of("microseconds") / 1e6,
    )
    yield from (verdicts, visits, errors, latency)


def _spend(spend: Spend) -> Iterator[Metric]:
    by_basis = spend.ever()
    bases = [basis for basis, _ in Rollup._meta.get_field("basis").flatchoices]
    dollars = {basis: by_basis.get(basis, NOTHING).cost_nanos / NANOS_PER_USD for basis in bases}
    yield _gauge("spent_usd", "Dollars booked since the installation began.", "basis", dollars)
    tokens = {name: sum(getattr(each, f"{name}_tokens") for each in by_basis.values()) for name in TOKEN_TYPES}
    yield _gauge("tokens", "Tokens booked since the installation began. Input includes the cache's.", "type", tokens)

    today = date.fromisoformat(clock.periods(clock.now_ms(), "UTC").day)
    found = spend.models_by_utc_day(Days(today, today))
    by_model = summed((model, amounts) for (_, (model, _)), amounts in found.items())
    dearest = nlargest(MOST_NAMED, by_model, key=lambda model: (by_model[model].cost_nanos, model))
    dollars = {model: by_model[model].cost_nanos / NANOS_PER_USD for model in dearest}
    yield _gauge("model_spent_today_usd", "Dollars in this UTC day, for the dearest models.", "model", dollars)


def _caps(installation: Installation) -> Iterator[Metric]:
    now_ms = clock.now_ms()
    # Somewhere it is still last month, or already the next.
    months = {clock.periods(now_ms + hours * clock.HOUR_MS, "UTC").month for hours in (-12, 14)}
    counters = Counter.objects.filter(period__in=months)
    held = counters.filter(account=Counter.INSTALLATION).aggregate(nanos=Sum("held_nanos", default=0))["nanos"]
    yield GaugeMetricFamily("brakeline_held_usd", "Dollars held for calls in flight.", held / NANOS_PER_USD)

    tenants = Tenant.objects.filter(id__in=counters.values("account"))
    names = {tenant.id: tenant.name for tenant in tenants}
    by_tenant = read_budgets(tenants, installation, now_ms)
    budgets = {(account, each.rule): each for own in by_tenant.values() for (_, account), each in own.items()}
    used = [key for key, each in budgets.items() if key[0] in names and each.spent]
    fullest = nlargest(MOST_NAMED, used, key=lambda key: budgets[key].spent / (budgets[key].cap or 1))
    labels = ["tenant", "cap"]
    spent = GaugeMetricFamily("brakeline_cap_spent_usd", "Dollars spent in a cap's day or month.", labels=labels)
    caps = GaugeMetricFamily("brakeline_cap_usd", "The shared caps, and the tenants' that are fullest.", labels=labels)
    for account, rule in [*fullest, *(key for key in budgets if key[0] not in names)]:
        budget, values = budgets[account, rule], [names.get(account, ""), rule.removesuffix("_usd")]
        spent.add_metric(values, budget.spent / NANOS_PER_USD)
        caps.add_metric(values, budget.cap / NANOS_PER_USD)
    yield from (spent, caps)


def _sessions() -> Iterator[Metric]:
    active = Session.objects.filter(active=True)
    counts = dict.fromkeys(State.values, 0) | dict(active.values_list("state").annotate(Count("id")))
    yield _gauge("sessions", "Sessions that are paused, have a call open, or were seen lately.", "state", counts)


def _workers() -> Iterator[Metric]:
    yield GaugeMetricFamily("brakeline_worker_lag_seconds", "How far the workers are behind.", worker_lag_ms() / 1000)
    found = dict(Alert.objects.filter(status=Status.OPEN).values_list("severity").annotate(Count("id")))
    counts = {each.name.lower(): found.get(each.value, 0) for each in Severity}
    yield _gauge("open_alerts", "Alerts that nobody has acknowledged.", "severity", counts)
    pending = Delivery.objects.filter(state=Delivery.State.PENDING).count()
    yield GaugeMetricFamily("brakeline_pending_deliveries", "Messages that have not reached a destination.", pending)
