"""Parallel tempering of a graph with its precision matrix and scales, for nearly collinear columns.

Such columns stand in for one another by whole blocks of edges, which no change at one vertex can exchange. A replica
at inverse temperature β has the likelihood and the edges' prior odds raised to the power β. The G-Wishart prior is the
same for all, so its constant drops out of a trade.
"""

import math

import numpy as np

from rayjt.structure.bits import unpack
from rayjt.structure.general.wishart import Target
from rayjt.structure.sampler import State
from rayjt.structure.scales import least_scale

_TRADED = ("graph", "precision", "covariance", "log_determinant", "scales")
#: Among more variables, a graph would not cross the ladder in minutes.
_MOST_VARIABLES = 40
#: A column is nearly collinear with the others if they leave less than this share of its variance.
_COLLINEAR_SHARE = 0.01
#: The hottest β, and the gap in ln β times the root of the number of parameters: a fifth of trades then succeed.
_HOTTEST, _SPACING = 0.15, 1.8


def need_replicas(state: State) -> bool:
    """For a settled chain on columns of unit variance."""
    return len(state["graph"]) <= _MOST_VARIABLES and state["precision"].diagonal().max() * _COLLINEAR_SHARE > 1


def replica_betas(state: State) -> list[float]:
    """Each is hotter than the last."""
    parameters = len(state["graph"]) + unpack(state["graph"], len(state["graph"])).sum() / 2
    count = math.ceil(-math.log(_HOTTEST) * math.sqrt(parameters) / _SPACING)
    return np.geomspace(1, _HOTTEST, count + 1)[1:].tolist()


def tempered(target: Target, replica: State) -> Target:
    beta = replica["beta"]
    return target._replace(
        rules=target.rules._replace(edge_log_odds=beta * target.rules.edge_log_odds),
        freedom=target.delta + beta * (target.freedom - target.delta),
        scatter=beta * target.scatter,
        scales=replica["scales"],
    )


def offer_trades(target: Target, ladder: list[State], parity: int, rng: np.random.Generator) -> None:
    """Between the odd or the even pairs of neighbours. The chain's own state is first, and `target` is its target."""
    rows = target.freedom - target.delta

    def fit(state: State) -> float:
        log_odds = (unpack(state["graph"], len(state["graph"])) * target.rules.edge_log_odds).sum()
        return (rows * state["log_determinant"][0] - (state["precision"] * target.scatter).sum() + log_odds) / 2

    for colder, hotter in zip(ladder[parity::2], ladder[parity + 1 :: 2]):
        beta = colder.get("beta", 1.0)
        is_allowed = not target.are_scales_free or hotter["scales"].min() >= least_scale(beta * rows)
        if is_allowed and rng.standard_exponential() > (beta - hotter["beta"]) * (fit(colder) - fit(hotter)):
            for name in _TRADED:
                colder[name][:], hotter[name][:] = hotter[name], colder[name].copy()
