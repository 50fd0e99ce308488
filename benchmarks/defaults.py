"""What the default priors find, where others mislead.

A tight chain is three columns a - b - c with correlations of 0.99, in 100 rows. The personality items' strongest pairs
are those with a partial rank correlation over 0.1, among the complete rows.
"""

import logging
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.stats import spearmanr

import rayjt
from benchmarks.record import CORPUS, Figure
from rayjt.structure.preparation import prepare

CHAINS = 200
learn = partial(rayjt.learn, seed=0, max_error=0.05, ray="off")


def run() -> Iterator[Figure]:
    logging.getLogger("rayjt").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", rayjt.InputWarning)
    covariance = 0.99 ** np.abs(np.arange(3)[:, None] - np.arange(3))
    tables = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, (CHAINS, 100))
    share = np.mean([learn(rows, graphs="all").edge_probability[0, 2] > 0.5 for rows in tables])
    yield Figure(
        f"{CHAINS} tight chains: the false edge is selected", f"{share:.1%}", "at most 15%", bool(share <= 0.15)
    )

    data = prepare(CORPUS / "structure" / "personality_items.csv.gz")
    precision = np.linalg.inv(spearmanr(data.values.T[~np.isnan(data.values).any(axis=0)]).statistic)
    is_strong = np.triu(np.abs(precision), 1) > 0.1 * np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    found = learn(data, graphs="all").edge_probability[is_strong] > 0.5
    value, is_met = f"{found.sum()} of {len(found)}", bool(found.mean() >= 0.9)
    yield Figure("personality_items: the strongest pairs that are found, all graphs", value, "nine tenths", is_met)
