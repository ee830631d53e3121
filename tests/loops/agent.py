"""A scripted agent that drives L1 as the gate does, with the state stored and loaded around every step."""

from msgspec import msgpack

from agents.rules import loops

NOTHING = {"results": [], "total": 0}


class Agent:
    def __init__(self, **settings):
        self.settings = loops.LoopSettings(**settings)
        self.state = loops.LoopState()
        self.now_ms = 1_800_000_000_000
        self.findings = []

    def check(self, name, args, kind="tool", role=None, method=None, digest=None):
        """The call if it may run, else None."""
        self.state = msgpack.decode(msgpack.encode(self.state), type=loops.LoopState)
        call = loops.describe_call(kind, name, args, digest, role, method)
        call = msgpack.decode(msgpack.encode(call), type=loops.Call)
        stored = msgpack.encode(self.state)
        finding = loops.judge(self.state, call, name, self.settings, self.now_ms)
        assert msgpack.encode(self.state) == stored
        self.findings.append(finding)
        if finding and finding.verdict != "allow":
            if finding.verdict != "wait":
                loops.refused(self.state, call, finding)
            return None
        loops.started(self.state, call, self.now_ms)
        return call

    def record(self, call, result, error=False, status=None, useful=None, digest=None):
        outcome = loops.describe_outcome(result, digest, error, status, useful)
        return loops.observe(self.state, call, outcome, self.now_ms)

    def call(self, name, args, result, *, after_s=0, kind="tool", role=None, method=None, **outcome):
        self.now_ms += round(after_s * 1000) + 5
        if call := self.check(name, args, kind, role, method):
            self.record(call, result, **outcome)
        return self.verdicts[-1]

    def think(self, seconds=0):
        """A model call whose request is new, as in any tool loop. It is left out of `findings`."""
        call = self.check("gpt-4o", None, "llm", digest=str(len(self.findings)))
        assert self.findings.pop() is None
        self.now_ms += seconds * 1000
        self.record(call, f"reply {len(self.findings)}")

    @property
    def verdicts(self):
        return [
            None if finding is None else "hint" if finding.verdict == "allow" else finding.verdict
            for finding in self.findings
        ]

    @property
    def first_refused(self):
        """Counted from one, as in "skipped by the sixth call"."""
        return next((place for place, each in enumerate(self.verdicts, 1) if each in ("skip", "stop")), None)

    @property
    def undisturbed(self):
        return bool(self.findings) and not any(self.findings)
