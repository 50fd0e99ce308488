"""Routes: which part of a message each shard sends, and which each needs.

A shard is a range of slices, in all of which the leading sliced variables have the same states: its *address*. A sender
splits its part of a message into a *parcel* for each address of the receivers. So a node fetches only what its shards
read, and no node holds the whole of a wide message.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.divide.subtrees import Subtree

#: The states of some variables, which are numbered as in the whole hypergraph.
Address = Mapping[int, int]


def shard_slices(subtree: Subtree) -> list[range]:
    bounds = [subtree.slices * shard // subtree.shards for shard in range(subtree.shards + 1)]
    return [range(*pair) for pair in itertools.pairwise(bounds)]


def address_of(sliced: Mapping[int, int], slices: range) -> Address:
    """`sliced` has the sizes of the sliced variables, slowest first."""
    address, period = {}, math.prod(sliced.values())
    for variable, size in sliced.items():
        period //= size
        if slices[0] // period != slices[-1] // period:
            break
        address[variable] = slices[0] // period % size
    return address


def addresses_of(route: Mapping[int, int]) -> Iterator[Address]:
    """Every assignment of some variables of these sizes, with the last fastest. Parcels come in this order."""
    return (dict(zip(route, states)) for states in itertools.product(*map(range, route.values())))


def most_blocks(sliced: Mapping[int, int], slices: range, variables: Sequence[int]) -> int:
    """A bound on how many assignments of some sliced variables there are among these slices."""
    address = address_of(sliced, slices)
    return min(slices.stop - slices.start, math.prod(sliced[v] for v in variables if v not in address))


class Side(NamedTuple):
    """The subtree at one end of a message: the sizes of its sliced variables, and the slices of each shard."""

    sliced: Mapping[int, int]
    shards: Sequence[range]


def side_of(subtree: Subtree) -> Side:
    return Side(subtree.sliced_sizes, shard_slices(subtree))


class Routes:
    """One message, over variables of these `sizes`. Unless it `is_split`, each sender has a single parcel."""

    def __init__(self, sizes: Mapping[int, int], sender: Side, receiver: Side, is_split: bool) -> None:
        self._sizes, self._sender = sizes, sender
        self._senders, self._receivers = (
            [{v: state for v, state in address_of(side.sliced, own).items() if v in sizes} for own in side.shards]
            for side in (sender, receiver)
        )
        self._route = [v for v in receiver.sliced if is_split and any(v in own for own in self._receivers)]

    def route(self, shard: int) -> dict[int, int]:
        """The sizes of the variables that tell a sender's parcels apart."""
        return {variable: self._sizes[variable] for variable in self._route if variable not in self._senders[shard]}

    def parcel_bytes(self, shard: int) -> list[float]:
        (sliced, shards), route = self._sender, self.route(shard)
        blocks = most_blocks(sliced, shards[shard], [v for v in self._sizes if v in sliced and v not in route])
        entries = math.prod(float(size) for v, size in self._sizes.items() if v not in sliced and v not in route)
        return [ENTRY_BYTES * blocks * entries] * math.prod(route.values())

    def needs(self) -> list[list[tuple[int, int]]]:
        """For each receiver, the senders' shards and parcels that may agree with its address."""
        common = [v for v in self._sizes if all(v in own for own in self._receivers)]
        common = [v for v in common if v in self._route or all(v in own for own in self._senders)]
        parcels = defaultdict(list)
        for shard, own in enumerate(self._senders):
            for place, address in enumerate(addresses_of(self.route(shard))):
                parcels[tuple(own[v] if v in own else address[v] for v in common)].append((shard, place))
        return [parcels[tuple(own[v] for v in common)] for own in self._receivers]

    def references(self) -> int:
        """About how many parcels all the receivers need between them, were the message split."""
        shared = self._senders[0].keys() & self._receivers[0].keys()
        return len(self._senders) * len(self._receivers) // math.prod(self._sizes[variable] for variable in shared)

    @property
    def whole_bytes(self) -> float:
        return ENTRY_BYTES * math.prod(map(float, self._sizes.values()))
