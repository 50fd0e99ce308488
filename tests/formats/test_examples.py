"""The built-in models."""

import networkx as nx
import numpy as np
import pytest

import rayjt
from rayjt.model import examples
from tests.formats.models import joint


def width(model):
    graph = nx.Graph((a, b) for variables, _ in model.factors for a in variables for b in variables if a != b)
    return nx.approximation.treewidth_min_degree(graph)[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grid-3", examples.grid(3, 3)),
        ("grid-2x5-seed7", examples.grid(2, 5, seed=7)),
        ("pedigree-9x2", examples.pedigree(9, 2)),
        ("diagnosis-6x3-seed1", examples.diagnosis(6, 3, seed=1)),
        ("chain-1", examples.chain(1)),
    ],
)
def test_a_name_gives_sizes_and_a_seed(name, expected):
    model = rayjt.load(f"example:{name}")
    assert dict(model.states) == dict(expected.states)
    np.testing.assert_array_equal(model.arrays.values, expected.arrays.values)
    other = rayjt.load(f"example:{name.partition('-seed')[0]}-seed99")
    assert not np.array_equal(model.arrays.values, other.arrays.values)


@pytest.mark.parametrize(
    ("name", "message"),
    [("gird-20", "Did you mean 'grid-20'"), ("grid", "size"), ("grid-0", "at least 1"), ("grid-99999", "limit")],
)
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(rayjt.InputError, match=message):
        rayjt.load(f"example:{name}")


@pytest.mark.parametrize("generator", [examples.grid, examples.pedigree, examples.diagnosis])
def test_width_grows_with_size(generator):
    assert width(generator(24)) >= 2 * width(generator(8))


@pytest.mark.parametrize("diseases", [2, 7, 30, 48])
def test_the_diseases_of_a_diagnosis_form_one_clique(diseases):
    assert width(examples.diagnosis(diseases, seed=diseases)) >= diseases - 1


def test_a_pedigree_s_partition_function_is_a_likelihood():
    model = examples.pedigree(5, 1)
    untyped = [factor for factor in model.factors if len(factor.variables) != 2]
    assert joint(rayjt.Model.markov(model.states, untyped)).sum() == pytest.approx(1)
    assert 0 < joint(model).sum() < 1
