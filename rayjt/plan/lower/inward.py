"""Passing messages only towards the outputs, as if the tree had its root where they meet."""

import numpy as np

from rayjt.plan.lower.steps import Steps


def inward(listed: Steps) -> Steps:
    """The steps of a whole tree, less those that lead up to its root, which are often the heaviest.

    Only the total needed them, and any belief adds up to that too. Every table keeps its place in the arena.
    """
    beliefs = listed.results[listed.results != listed.total].tolist()
    if not beliefs:
        return listed
    # The step after the forward ones gives the total. It now comes last.
    steps = listed.steps[np.r_[: listed.forward, listed.forward + 1 : len(listed.steps), listed.forward]]
    steps["x"][-1], steps["y"][-1] = beliefs[0], listed.unit
    used = {listed.total, *beliefs}
    for out, x, y in steps[["out", "x", "y"]][::-1].tolist():
        if out in used:
            used.update((x, y))
    listed.tables["gradient"] = -1  # A table without its step has no scale for the error bound to read.
    return listed._replace(steps=steps[np.isin(steps["out"], list(used))], forward=0)
