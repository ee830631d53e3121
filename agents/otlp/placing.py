"""Inside the gate's transaction, finds each span's session and drops the spans that repeat a call."""

from msgspec.structs import replace

from agents.gate.intake import UNKNOWN, Item, Report, Sighting, SpanItem
from agents.otlp.marks import NAMED, UNNAMED, CallMarks, Marks, Trace
from agents.otlp.siblings import Siblings
from brakeline.wire import StepRequest


def place(jobs: list[tuple[int, SpanItem]], now_ms: int) -> list[list[Item]]:
    """For each job, the step requests that it amounts to."""
    wanted: set[tuple[int, str, str]] = set()
    calls: dict[int, CallMarks] = {}
    for tenant_id, job in jobs:
        for sighting in job.sightings:
            names: tuple[str, ...] = (NAMED, UNNAMED)
            if sighting.report:
                calls[id(sighting)] = call = CallMarks.of(sighting)
                names += call.guarded, call.itself, call.its_parent, call.its_child, call.response
            wanted.update([(tenant_id, sighting.trace_id, name) for name in names if name])
    marks, placed = Marks(wanted, now_ms), []
    siblings = Siblings(marks, jobs)
    for tenant_id, job in jobs:
        placing = _Placing(marks, siblings, tenant_id, job)
        placing.learn_names()
        for sighting in job.sightings:
            if sighting.report:
                placing.add_call(sighting, sighting.report, calls[id(sighting)])
        placing.finish_ended()
        placed.append(list(placing.items.values()))
    marks.flush()
    return placed


class _Placing:
    def __init__(self, marks: Marks, siblings: Siblings, tenant_id: int, job: SpanItem) -> None:
        self._marks, self._tenant_id, self._job = marks, tenant_id, job
        self._siblings = siblings
        self.items: dict[str, Item] = {}

    def learn_names(self) -> None:
        """Calls that came before their trace named a session stay where they are, as that session's sub-agent."""
        with_calls = {sighting.trace_id for sighting in self._job.sightings if sighting.report}
        for sighting in self._job.sightings:
            trace = self._trace(sighting)
            if sighting.session and not self._marks.get(trace, NAMED):
                early = self._marks.get(trace, UNNAMED)
                if early or sighting.trace_id in with_calls:
                    self._marks.add(trace, NAMED, sighting.session)
                if early and early.session != sighting.session:
                    self._item(sighting.session, sighting)
                    self._item(early.session, sighting).request.parent = sighting.session

    def add_call(self, sighting: Sighting, report: Report, call: CallMarks) -> None:
        marks, trace, record = self._marks, self._trace(sighting), report.record
        if marks.get(trace, call.itself) or marks.get(trace, call.guarded):
            return
        child = marks.get(trace, call.its_child)
        twin = child or marks.get(trace, call.response) or marks.get(trace, call.its_parent)
        if twin := twin or self._siblings.claim(sighting):
            marks.add(trace, call.as_child, twin.session, twin.step)
            # A wrapper does not stand for the call, or a further attempt beneath it would be taken for a repeat.
            if not child:
                marks.add(trace, call.itself, twin.session, twin.step)
            if twin.step and record.usage:
                figures = replace(record, id=twin.step, kind=None)
                self._item(twin.session, sighting).reports.append(replace(report, record=figures))
            return
        session = sighting.session or self._session_of(trace)
        estimated = record.kind == "llm" and not record.usage and not record.status
        for name in (call.itself, call.as_child, call.response):
            marks.add(trace, name, session, record.id if estimated else "")
        self._siblings.offer(sighting, session)
        self._item(session, sighting).reports.append(report)

    def finish_ended(self) -> None:
        """A session that is only a trace ends with the trace's root. A conversation may always go on."""
        for sighting in self._job.sightings:
            if not sighting.parent_id and (unnamed := self._marks.get(self._trace(sighting), UNNAMED)):
                self._item(unnamed.session, sighting).request.finish = True

    def _trace(self, sighting: Sighting) -> Trace:
        return self._tenant_id, sighting.trace_id

    def _session_of(self, trace: Trace) -> str:
        if named := self._marks.get(trace, NAMED):
            return named.session
        self._marks.add(trace, UNNAMED, session := f"trace-{trace[1]}")
        return session

    def _item(self, session: str, sighting: Sighting) -> Item:
        if session not in self.items:
            job, labels = self._job, {"version": sighting.version} if sighting.version else None
            request = StepRequest(session=session, agent=sighting.agent or None)
            self.items[session] = Item(job.key, job.tenant, request, labels, [], UNKNOWN, None, observed=True)
        return self.items[session]
