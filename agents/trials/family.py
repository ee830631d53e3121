"""Replays one stored session, with its sub-agents, under one policy."""

from msgspec import structs

from agents.models import Session, Step
from agents.replay.engine import Replayer
from agents.replay.runs import RunStep
from agents.rules.memory import Ruling
from agents.rules.policy import Policy
from agents.trials.models import Refusal
from ledger.money import to_nanos

MAX_MEMBERS = 2000
# Another agent's sub-agent counts against its ancestors, but its own policy is not on trial.
_REFUSES_NOTHING = Policy(mode="shadow")


def members_of(top: Session) -> list[Session] | None:
    """The session and all beneath it, parents first. None if they are too many to hold."""
    members, level = [top], [top]
    while parents := [each.id for each in level if each.height]:
        children = Session.objects.filter(parent_id__in=parents).defer("packed_memory")
        level = list(children[: MAX_MEMBERS + 1 - len(members)])
        members += level
        if len(members) > MAX_MEMBERS:
            return None
    return members


class FamilyReplay:
    """Takes the family's steps in the order that the gate saw them.

    Only calls that would have been refused count as saved: skipped ones, and all that a stopped session and its
    sub-agents made later. What follows a pause depends on a person, so it counts for nothing.
    """

    def __init__(self, members: list[Session], policy: Policy) -> None:
        self.refusal: Refusal | None = None
        self._top = members[0]
        self._policy = structs.replace(policy, mode="enforce")
        self._members = {each.id: each for each in members}
        self._replayers: dict[int | None, Replayer] = {}
        self._lineages: dict[int | None, list[int]] = {}
        self._endings: dict[int, str] = {}
        for each in members:
            own = self._policy if each.agent == self._top.agent else _REFUSES_NOTHING
            replayer = self._replayers[each.id] = Replayer(own, each.key, self._replayers.get(each.parent_id))
            replayer.tally.created_ms = each.created_ms
            self._lineages[each.id] = [each.id, *self._lineages.get(each.parent_id, ())]

    def take(self, step: Step, call: RunStep) -> None:
        lineage = self._lineages[step.session_id]
        if not call.ran and self._members[step.session_id].agent != self._top.agent:
            return
        if not self._endings.keys() & lineage:
            ruling = self._replayers[step.session_id].take(call)
            if ruling is None:
                return
            self._note(step, ruling, lineage)
        assert self.refusal
        # No verdict could have kept a call from running that never asked.
        if call.ran and step.checked and not any(self._endings.get(each) == "pause" for each in lineage):
            self.refusal.calls += 1
            self.refusal.saved_nanos += to_nanos(call.cost_usd) if call.cost_usd else 0

    def _note(self, step: Step, ruling: Ruling, lineage: list[int]) -> None:
        if self.refusal is None:
            self.refusal = Refusal(
                session_id=self._top.id,
                caller_id=step.session_id,
                caller_key=self._members[step.session_id].key,
                seq=step.seq,
                layer=ruling.layer,
                message=ruling.message,
            )
        if ruling.halts is not None:
            self.refusal.ending = self._endings[lineage[ruling.halts]] = getattr(self._policy.on_trip, ruling.layer)
        elif ruling.verdict == "stop":
            self.refusal.ending = "stop"
