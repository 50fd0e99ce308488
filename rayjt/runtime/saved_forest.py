"""A forest in a checkpoint: the result of each finished tree and, of a signed one, the sums of its slices so far."""

import numpy as np

from rayjt.plan.forest import Member
from rayjt.plan.journal import Journal, digest
from rayjt.runtime.saved_pass import saving_allowance


def member_name(member: Member, *details: object) -> str:
    return f"tree {digest(member.is_signed, *member.plan.graph.outputs, *member.excerpt.tables[:-1], *details)}"


class SavedSums:
    """Brings `sums` to where they were after the first `passes`, each of which took `lanes` slices."""

    def __init__(self, journal: Journal, member: Member, lanes: int, sums: np.ndarray) -> None:
        self._journal, self._sums, self._allowance = journal, sums, saving_allowance()
        self._name, self.passes = member_name(member, member.plan.subtrees[0].sliced, lanes, sums.shape), 0
        if record := journal.get(self._name):
            self.passes, sums[...] = record["passes"], record["sums"]

    def save_if_due(self, passes: int) -> None:
        if self._allowance.is_due:
            with self._allowance:
                self._journal.put(self._name, {"passes": passes, "sums": self._sums})
                self._journal.sync()
