"""Playing a schedule out: which actor takes each task, when it ends, and what each node then holds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rayjt.plan.costs import HANDLING_SHARE, LOCKED_SLICE_SECONDS, REFERENCE_SHARE
from rayjt.plan.divide.tasks import Output
from rayjt.plan.resources import Machines

#: Actors that could start a task within this share of its length count as equally soon.
_NEARLY_AS_SOON = 0.01


class Work(NamedTuple):
    """What placing a task depends on."""

    seconds: float
    slices: int
    needs: Sequence[Output]
    #: The bytes of each of its parcels, and the upward parcels whose place in memory they take.
    sent: Sequence[float]
    replaces: Sequence[Output] = ()


class Placement:
    """Tasks come in one by one, each after those that it needs.

    Actor i is on node `nodes[i]`, and a node has `room` for so many bytes of messages.
    """

    def __init__(self, machines: Machines, nodes: Sequence[int], room: float) -> None:
        self._transfers, self.node_of, self._room = machines.transfers, np.array(nodes), room
        self._every_actor, self._node_count = np.arange(len(nodes)), max(nodes) + 1
        #: By task: its end, and the bytes of each of its parcels.
        self._ends: list[float] = []
        self._sent: list[Sequence[float]] = []
        #: By actor: when it is free.
        self._free_at = np.zeros(len(nodes))
        #: By node: when its link has brought in all that was asked for so far, and for how long it must send.
        self._link_free_at, self._sending = np.zeros(self._node_count), np.zeros(self._node_count)
        #: The bytes of messages that each node must have room for, and the nodes that have each parcel.
        self._held = np.zeros(self._node_count)
        self._holders: dict[Output, list[int]] = {}
        self._driver_seconds = 0.0

    @property
    def seconds(self) -> float:
        return float(max(self._free_at.max(), self._driver_seconds, self._sending.max()))

    def add(self, work: Work, home: int | None, turn: int) -> int:
        """Place a task at its `home`, or else where it would end soonest, and return its actor.

        The driver starts one task at a time, and `turn` others that are ready with this one come first.
        """
        transfers, needs, sent = self._transfers, work.needs, sum(work.sent)
        references = len(needs) + len(work.sent)
        starting = transfers.task_seconds * (1 + REFERENCE_SHARE * references)
        handling = transfers.task_seconds * HANDLING_SHARE * references + sent * transfers.local_byte_seconds
        ready = max((self._ends[sender] for sender, _ in needs), default=0.0) + turn * starting
        held = self._held + np.maximum(sent - self.stored_by_node(work.replaces), 0)
        actors = self._with_room(held) if home is None else np.array([home])
        starts, nodes = np.maximum(self._free_at[actors], ready), self.node_of[actors]
        if self._node_count > 1 and needs:
            fetching = self._absent_bytes(needs)[nodes] * transfers.remote_byte_seconds
            starts = np.where(fetching > 0, np.maximum(starts, self._link_free_at[nodes]) + fetching, starts)
        seconds = starting + work.seconds + handling
        # The one that has idled least leaves the others to tasks that are ready earlier.
        is_soon = starts <= starts.min() + _NEARLY_AS_SOON * seconds
        choice = int(np.argmax(np.where(is_soon, self._free_at[actors], -1.0)))
        actor, node = int(actors[choice]), int(nodes[choice])
        fetched = self._fetch(needs, node, starts[choice])
        self._holders.update(((len(self._ends), place), [node]) for place in range(len(work.sent)))
        self._free_at[actor] = starts[choice] + seconds
        self._held[node] = held[node] + (0 if work.replaces else fetched)
        self._driver_seconds += starting + transfers.is_in_process * work.slices * LOCKED_SLICE_SECONDS
        self._ends.append(float(self._free_at[actor]))
        self._sent.append(work.sent)
        return actor

    def _with_room(self, held: np.ndarray) -> np.ndarray:
        """The actors on nodes that have room for this much, or else on the emptiest."""
        if self._node_count == 1 or held.max() <= self._room:
            return self._every_actor
        own = held[self.node_of]
        return np.flatnonzero(own <= max(self._room, own.min()))

    def _fetch(self, needs: Sequence[Output], node: int, arrival: float) -> float:
        """Copy to a node those parcels that it lacks, and return their bytes."""
        fetched = 0.0
        for output in needs if self._node_count > 1 else ():
            holders = self._holders[output]
            if node not in holders:
                # Any node that has a copy can pass it on.
                self._sending[holders[len(holders) // 2]] += self.bytes_of(output) * self._transfers.remote_byte_seconds
                self._link_free_at[node] = arrival
                holders.append(node)
                fetched += self.bytes_of(output)
        return fetched

    def keep(self, actor: int, held: float) -> None:
        self._held[self.node_of[actor]] += held

    def bytes_of(self, output: Output) -> float:
        return self._sent[output[0]][output[1]]

    def stored_by_node(self, outputs: Sequence[Output]) -> np.ndarray:
        """What each node has made or fetched of these parcels. Ray keeps a copy for as long as its original."""
        stored = np.zeros(self._node_count)
        for output in outputs:
            for node in self._holders[output]:
                stored[node] += self.bytes_of(output)
        return stored

    def _absent_bytes(self, needs: Sequence[Output]) -> np.ndarray:
        present: dict[int, float] = defaultdict(float)
        for output in needs:
            for node in self._holders[output]:
                present[node] += self.bytes_of(output)
        absent = np.full(self._node_count, sum(map(self.bytes_of, needs)), float)
        absent[list(present)] -= list(present.values())
        return absent
