"""The cost model. Times are modelled, never read from a clock, so the same calls always give the same plans.

The constants are one recent core's; only their ratios steer the search.
"""

import math
from typing import NamedTuple

from rayjt.jit import inlined
from rayjt.kernel.elements import LANES
from rayjt.kernel.program import STREAM_SMALL

#: A step of more multiply-adds than this is tiled; a smaller one is indexed.
SMALL_STEP = 1500
#: A calibration takes each step forward, and then back once for each input.
PASSES = 3

#: A move of the annealer, and more for each variable of the average table.
MOVE_SECONDS, MOVE_VARIABLE_SECONDS = 12e-9, 2.2e-9
#: For each variable of each table: a greedy order with its tree, and then everything else in a plan.
_GREEDY_SECONDS, _LOWERING_SECONDS = 200e-9, 250e-9
#: More for a greedy order: the calls around it, and each pair of variables in a table of its tree.
_GREEDY_CALL_SECONDS, _PAIR_SECONDS = 30e-6, 15e-9
#: For each entry of the model, to find the impossible states.
_SCAN_SECONDS = 1.5e-9
#: The Python around a plan, a slice and a task.
PLAN_SECONDS = 120e-6
SLICE_SECONDS = 40e-6
TASK_SECONDS = 150e-6
#: One more parcel to or from a task costs these shares of starting it: the driver, and the task's own worker.
REFERENCE_SHARE, HANDLING_SHARE = 0.12, 0.5
#: The part of a slice's Python during which other threads must wait.
LOCKED_SLICE_SECONDS = 30e-6
#: Copying and rescaling one entry of a message between subtrees.
MESSAGE_ENTRY_SECONDS = 0.6e-9
#: Memory is slow the first time that it is touched, which counts once tables outgrow the caches.
FRESH_BYTE_SECONDS, CACHE_BYTES = 0.5e-9, 32e6
#: The entries of a table in one block of a run. A step's three then stay in one core's share of the caches.
BLOCK_ENTRIES = 2**17
#: Such a block's streamed steps take this share of their usual time, also if it is half the size, and more
#: by the second for each further doubling or halving.
_BLOCK_PACE, _PACE_A_DOUBLING = 0.45, 0.14
#: A table's entry is a float64.
ENTRY_BYTES = 8
#: The memory of an idle actor process.
ACTOR_BYTES = 80e6
#: For each step, before any arithmetic.
STEP_SECONDS = 15e-9
#: An indexed step: for each multiply-add, and for each entry of its three tables.
_INDEXED_WORK, _INDEXED_ENTRY = 0.5e-9, 0.2e-9
#: A tiled step: its set-up, each multiply-add, each entry, and more for each entry that is not in the caches.
_TILED_SETUP, _TILED_WORK, _TILED_ENTRY, _UNCACHED_ENTRY = 0.6e-6, 0.06e-9, 0.27e-9, 0.3e-9
#: Most steps between a wide table and a small one are streamed, and on average take this share of a tiled step's time
#: in the caches. A table is wide from this many entries on; a narrower one's step is too short to gain.
_STREAMED_SHARE, LEAST_WIDE = 0.55, 2**11
#: The entries of one step that stay in the caches, beside those of its neighbours.
_CACHED_ENTRIES = CACHE_BYTES / 4 / ENTRY_BYTES
#: One multiply-add of one case, in vectors that fit the caches.
_LANE_SECONDS = 0.12e-9
#: Drawing one state of one case; and a slice's bid for one case, which takes a logarithm and a random number.
DRAW_SECONDS, BID_SECONDS = 10e-9, 40e-9
#: A sum in logarithms needs an exponential and a logarithm for each term.
LOG_SLOWDOWN = 30
#: In pairs of floats with their drifts, for a number or a vector: each multiply-add and each entry.
SIGNED_WORK_SECONDS, _SIGNED_ENTRY_SECONDS = 3e-9, 6e-9
#: For each entry of their collect pass: the bytes of it and its gradient in each lane, and of their offsets.
SIGNED_ENTRY_BYTES, SIGNED_OFFSET_BYTES = 48, 32
#: The Python around one tree of a forest.
MEMBER_SECONDS = 1e-3
#: Reducing a model by its numbers: for each variable of each table, and for each entry.
_REDUCING_AXIS_SECONDS, _REDUCING_ENTRY_SECONDS = 4e-6, 30e-9
#: Reducing is tried on a job that takes this many times as long, and no less than this, as its code must be loaded.
_WORTH_REDUCING, _LEAST_REDUCED_SECONDS = 10, 0.03
#: A byte that Ray's store has no room for, which it writes to disk and reads back.
SPILLED_BYTE_SECONDS = 5e-9
#: Writing a byte to a checkpoint, the share of a job's time that may go to that, and the work that a kill may lose.
SAVED_BYTE_SECONDS, SAVING_SHARE, LOST_SECONDS = 2e-9, 0.03, 30.0
#: A task of a job with a checkpoint may take this long, or this share of the job. Both leave room for a machine that
#: is slower than the model.
SAVED_TASK_SECONDS, SAVED_TASK_SHARE = 5.0, 1 / 50
#: Longer work must be able to show progress, and to be interrupted.
UNWATCHED_SECONDS = 0.3


class TransferCosts(NamedTuple):
    """What it costs to start a task, and to move a byte to another actor on the same node or on another."""

    task_seconds: float = TASK_SECONDS
    local_byte_seconds: float = 0.0
    remote_byte_seconds: float = 0.0

    @property
    def is_in_process(self) -> bool:
        return not self.local_byte_seconds


RAY_TRANSFERS = TransferCosts(5e-4, 1e-9, 2e-9)


@inlined
def step_seconds(work: float, x: float, y: float, out: float) -> float:
    """One step of `work` multiply-adds, whose three tables have these many entries."""
    entries = x + y + out
    if work <= SMALL_STEP:
        return STEP_SECONDS + _INDEXED_WORK * work + _INDEXED_ENTRY * entries
    share = _STREAMED_SHARE if min(x, y) <= STREAM_SMALL and min(max(x, y), out) >= LEAST_WIDE else 1.0
    uncached = max(entries - _CACHED_ENTRIES, 0.0)
    return _TILED_SETUP + share * (_TILED_WORK * work + _TILED_ENTRY * entries) + _UNCACHED_ENTRY * uncached


def block_pace(entries: float) -> float:
    """The share of their `step_seconds` that a block's streamed steps take, by its widest table's entries."""
    doublings = math.log2(entries / BLOCK_ENTRIES)
    return min(_BLOCK_PACE + _PACE_A_DOUBLING * max(doublings, -doublings - 1, 0), 1.0)


def vector_seconds(multiply_adds: float, steps: int, cases: int) -> float:
    """A forward pass over this many cases, a whole vector of them at a time."""
    return -(-cases // LANES) * (LANES * _LANE_SECONDS * multiply_adds + STEP_SECONDS * steps)


def signed_seconds(multiply_adds: float, entries: float, steps: int) -> float:
    """A calibration with signed tables."""
    return PASSES * (SIGNED_WORK_SECONDS * multiply_adds + _SIGNED_ENTRY_SECONDS * entries + 2 * STEP_SECONDS * steps)


def reducing_seconds(axes: int, entries: int) -> float:
    return _REDUCING_AXIS_SECONDS * axes + _REDUCING_ENTRY_SECONDS * entries


def dear_seconds(axes: int, entries: int) -> float:
    """A job that takes longer is worth trying to reduce by its numbers, since a failure then costs it little."""
    return max(_WORTH_REDUCING * reducing_seconds(axes, entries), _LEAST_REDUCED_SECONDS)


def greedy_seconds(axes: int, pairs: float) -> float:
    """One greedy order and its tree, for tables with this many `axes` in all."""
    return _GREEDY_CALL_SECONDS + _GREEDY_SECONDS * axes + _PAIR_SECONDS * pairs


def making_seconds(axes: int, entries: int) -> float:
    """A whole plan, its annealing aside, for tables with this many `axes` and `entries` in all."""
    return PLAN_SECONDS + (_GREEDY_SECONDS + _LOWERING_SECONDS) * axes + _SCAN_SECONDS * entries
