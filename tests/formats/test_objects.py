"""Models to and from pgmpy and pyAgrum, checked with those libraries' own inference and look-ups."""

import numpy as np
import pytest

from rayjt import InputError, Model
from rayjt.formats.objects import from_pgmpy, from_pyagrum, to_pgmpy, to_pyagrum
from tests.formats.models import SMALL, STATES, assert_same_tables, joint

_RANDOM = np.random.default_rng(0)
#: A repeated scope, a constant factor and a variable in no factor.
MARKOV = Model.markov(
    {**STATES, "D": 2},
    [(["C", "A", "B"], _RANDOM.random((2, 3, 2))), (["A", "B", "C"], _RANDOM.random((3, 2, 2))), ([], 2.0)],
)


def test_pyagrum():
    gum = pytest.importorskip("pyagrum")
    network = to_pyagrum(SMALL)
    assert network.cpt("C")[{"A": "a1", "B": "b1", "C": "c0"}] == pytest.approx(0.45)
    assert gum.getPosterior(network, target="C").toarray() == pytest.approx(joint(SMALL).sum(axis=(0, 1)))
    assert_same_tables(from_pyagrum(network), SMALL)

    field = to_pyagrum(MARKOV)
    expected = joint(MARKOV).sum(axis=(1, 2, 3))
    assert gum.ShaferShenoyMRFInference(field).posterior("A").toarray() == pytest.approx(expected / expected.sum())
    np.testing.assert_allclose(joint(from_pyagrum(field)), joint(MARKOV))

    with pytest.raises(InputError, match="decision"):
        from_pyagrum(gum.fastID("A->*D->$U"))


def test_pgmpy():
    pytest.importorskip("pgmpy.models")
    from pgmpy.factors.discrete import TabularCPD

    network = to_pgmpy(SMALL)
    assert network.check_model()
    assert network.get_cpds("C").get_value(A="a1", B="b1", C="c0") == pytest.approx(0.45)
    assert_same_tables(from_pgmpy(network), SMALL)

    network.add_cpds(TabularCPD("B", 2, [[0.1], [0.9]], state_names={"B": ["b1", "b0"]}))
    np.testing.assert_allclose(joint(from_pgmpy(network)), joint(SMALL)[:, ::-1])

    field = to_pgmpy(MARKOV)
    assert field.get_partition_function() == pytest.approx(joint(MARKOV).sum())
    np.testing.assert_allclose(joint(from_pgmpy(field)), joint(MARKOV))


@pytest.mark.parametrize("convert", [from_pgmpy, from_pyagrum])
def test_another_object_is_refused(convert):
    with pytest.raises(InputError, match="this is a dict"):
        convert({})
