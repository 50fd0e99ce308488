"""A posterior as a mapping and a frame, and a joint as a labelled array."""

import copy
import itertools
import pickle
from collections.abc import Mapping

import numpy as np
import pytest

import rayjt
from tests.oracle import Enumeration

ASIA = rayjt.load("example:asia")
EVIDENCE = {"dysp": "yes"}
TRUTH = Enumeration(ASIA, EVIDENCE)


@pytest.fixture(scope="module")
def calibrator():
    return rayjt.Calibrator(ASIA)


@pytest.fixture
def joint(calibrator):
    return calibrator.joint(["smoke", "lung"], EVIDENCE)


def test_both_joints_take_both_forms(calibrator):
    posterior, pair = calibrator.calibrate(EVIDENCE), ["smoke", "lung"]
    for joint in (
        *(posterior.joint(pair), posterior.joint(*pair), posterior.joint(variables=iter(pair))),
        *(calibrator.joint(pair, EVIDENCE), calibrator.joint(*pair, EVIDENCE)),
        *(calibrator.joint(*pair, evidence=EVIDENCE), calibrator.joint(variables=pair, evidence=EVIDENCE)),
    ):
        np.testing.assert_allclose(joint, TRUTH.joint(*pair))
        assert joint.variables == ("smoke", "lung")
    np.testing.assert_allclose(calibrator.joint("lung", None), [0.055, 0.945])
    for wrong in (
        posterior.joint,
        lambda: posterior.joint(pair, "tub"),
        lambda: calibrator.joint(pair, {}, evidence={}),
    ):
        with pytest.raises(rayjt.InputError):
            wrong()


def test_a_joint_is_indexed_by_states(joint):
    truth = TRUTH.joint("smoke", "lung")
    for (i, smoke), (j, lung) in itertools.product(*map(enumerate, joint.states.values())):
        assert joint[smoke, lung] == joint[i, lung] == joint[i, j] == pytest.approx(truth[i, j])
    np.testing.assert_allclose(joint[:, "no"], truth[:, 1])
    with pytest.raises(KeyError, match=r"^Unknown state 'Yes' of 'lung'\. Did you mean 'yes'"):
        joint["no", "Yes"]
    with pytest.raises(IndexError):
        joint[..., "no"]


def test_a_joint_computes_as_a_plain_array_and_never_passes_on_its_labels(joint):
    plain = np.array(joint)
    uses = [lambda a: a.T, lambda a: a[::-1], lambda a: a.sum(axis=0), lambda a: a / a.sum(), lambda a: a @ a, np.log]
    uses += [np.sort, np.flip, np.ravel, lambda a: a.round(2), lambda a: a[a > 0.1], lambda a: a.argmax(axis=1), list]
    for use in uses:
        assert repr(use(joint)) == repr(use(plain)) and not hasattr(use(joint), "variables")
    assert type(joint.sum()) is type(joint.max()) is np.float64 and str(joint) == str(plain)
    same = joint
    joint *= 100
    assert joint is same and joint["yes", "yes"] == 100 * plain[0, 0]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_copy_of_a_joint_has_its_labels(joint, duplicate):
    again = duplicate(joint)
    assert again.to_dict() == joint.to_dict() and not np.shares_memory(again, joint)
    assert np.array_equal(duplicate(joint.T), joint.T)


def test_a_posterior_is_a_mapping(calibrator):
    posterior = calibrator.calibrate(EVIDENCE, query=["lung", "tub"])
    assert isinstance(posterior, Mapping) and list(posterior.keys()) == ["lung", "tub"] and len(posterior) == 2
    assert dict(posterior)["tub"]["yes"] == pytest.approx(TRUTH.joint("tub")[0]) and posterior == dict(posterior)
    assert "smoke" not in posterior and 0 not in posterior and posterior.get("smoke", 1) == posterior.get("x", 1) == 1
    assert len({posterior, pickle.loads(pickle.dumps(posterior)), calibrator.calibrate()}) == 2
    for error in (KeyError, rayjt.InputError):
        with pytest.raises(error, match=r"^Unknown variable 'lungs'\. Did you mean 'lung'"):
            posterior["lungs"]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_data_frames(calibrator, joint, library):
    import narwhals as nw

    frame = calibrator.calibrate(EVIDENCE).to_frame(library)
    assert type(frame).__module__.startswith(library)
    expected = [(v, s, pytest.approx(p)) for v in ASIA.variables for s, p in zip(ASIA.states[v], TRUTH.joint(v))]
    assert nw.from_native(frame).rows() == expected
    rows = nw.from_native(joint.to_frame(library)).rows()
    assert rows == [(*states, joint[states]) for states in itertools.product(*joint.states.values())]


def test_a_variable_named_probability_keeps_its_column():
    frame = rayjt.Calibrator(rayjt.Model.markov({"probability": 2}, [])).joint("probability").to_frame()
    assert frame.to_dict("list") == {"probability": ["0", "1"], "probability_": [0.5, 0.5]}
