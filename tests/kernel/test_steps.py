"""Single large steps of awkward shapes, against NumPy's einsum."""

import numpy as np
import pytest
from scipy.special import logsumexp

from rayjt import Calibrator, Model
from rayjt.kernel.program import MATRIX, STREAMED, TILED
from rayjt.plan.lower.layout import ANY_METHOD
from rayjt.plan.lower.steps import COMPLETE


def check(sizes, scopes, seed, **options):
    """Returns the methods that the program used."""
    random = np.random.default_rng(seed)
    tables = [random.random([sizes[v] for v in scope]) for scope in scopes]
    model = Model.markov(
        {str(v): size for v, size in enumerate(sizes)}, zip([list(map(str, s)) for s in scopes], tables)
    )
    calibrator = Calibrator(model, **options)
    posterior, operands = calibrator.calibrate(), [part for pair in zip(tables, scopes) for part in pair]
    for variable in {variable for scope in scopes for variable in scope}:
        expected = np.einsum(*operands, [variable], optimize=("greedy", 2**26))
        np.testing.assert_allclose(posterior.marginals[str(variable)], expected / expected.sum(), rtol=1e-11)
    plan = posterior.plan._plan
    return set(plan.program(0, COMPLETE, ANY_METHOD).steps["method"].tolist())


def test_random_shapes():
    random, used = np.random.default_rng(0), set()
    for seed in range(150):
        sizes = []
        while np.prod(sizes) < 3e4:
            sizes.append(int(random.choice([2, 2, 2, 3, 3, 4, 5, 7, 8, 13, 31, 67][: 3 + seed % 10])))
        scopes = [random.permutation(len(sizes))[: random.integers(1, len(sizes) + 1)].tolist() for _ in range(4)]
        used |= check(sizes, scopes, seed)
    assert TILED in used


@pytest.mark.parametrize("sizes", [(1009, 1013, 2), (2, 3, 10007), (9001, 5, 4)])
def test_variables_with_a_prime_number_of_states(sizes):
    assert TILED in check(sizes, [[0, 1], [1, 2], [2, 0]], 0)


@pytest.mark.parametrize("sizes", [(500, 600, 403), (1100, 300, 1031)])
def test_matrix_shaped_steps_go_to_blas(sizes):
    assert MATRIX in check(sizes, [[0, 1], [1, 2], [2, 0]], 0, workers=1)


def strip(rows, states, spread, seed):
    """A grid that is a little longer than wide, and the logarithms of its tables."""
    random, columns = np.random.default_rng(seed), rows + 3
    sizes = {f"{row},{column}": int(random.choice(states)) for row in range(rows) for column in range(columns)}
    pairs = [(f"{r},{c}", f"{r + down},{c + 1 - down}") for r in range(rows) for c in range(columns) for down in (0, 1)]
    logs = {pair: random.uniform(-spread, 0, [sizes[v] for v in pair]) for pair in pairs if pair[1] in sizes}
    return Model.markov(sizes, [(pair, np.exp(table)) for pair, table in logs.items()]), logs


def swept(model, logs, combine):
    """The logarithm of the total, or of the maximum, by eliminating one variable at a time in NumPy."""
    front, table = [], np.zeros(())
    for variable in sorted(model.variables, key=lambda name: [*map(int, name.split(","))][::-1]):
        for pair in (pair for pair in logs if pair[0] == variable):
            added = [name for name in pair if name not in front]
            front, table = front + added, table.reshape(table.shape + (1,) * len(added))
            axes = [front.index(name) for name in pair]
            table = table + np.moveaxis(logs[pair].reshape(logs[pair].shape + (1,) * (len(front) - 2)), (0, 1), axes)
        table = combine(table, axis=front.index(variable))
        front.remove(variable)
    return float(table)


@pytest.mark.parametrize(("rows", "states"), [(13, [2]), (8, [3]), (8, [2, 3, 5]), (4, [9, 11])])
@pytest.mark.parametrize("spread", [2, 600])
def test_streamed_steps_in_every_arithmetic(rows, states, spread):
    model, logs = strip(rows, states, spread, seed=rows)
    calibrator, middle = Calibrator(model, workers=1), f"{rows // 2},{rows // 2}"
    posterior, total = calibrator.calibrate(), swept(model, logs, logsumexp)
    assert STREAMED in posterior.plan._plan.program(0, COMPLETE, ANY_METHOD).steps["method"]
    assert posterior.log_evidence == pytest.approx(total, rel=1e-12)
    pair = next(pair for pair in logs if pair[0] == middle)
    first_state = logs | {pair: np.where(np.arange(len(logs[pair]))[:, None], -np.inf, logs[pair])}
    assert posterior.marginals[middle][0] == pytest.approx(
        np.exp(swept(model, first_state, logsumexp) - total), abs=1e-10
    )
    assert calibrator.mpe().log_probability == pytest.approx(swept(model, logs, np.max), rel=1e-12)
