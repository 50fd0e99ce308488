"""Display names stand for variables, and annotations stay with a model."""

import pickle

import pyarrow as pa
import pytest

import rayjt

NAMES = {"tub": "Has\ntuberculosis", "xray": "X-ray, chest", "asia": "smoke", "lung": "Disease", "bronc": "Disease"}
PLAIN = rayjt.load("example:asia")
MODEL = PLAIN.with_annotations(display_names=NAMES, positions={"tub": [1, 2]}, description="A chest clinic")


@pytest.fixture(scope="module")
def calibrator():
    return rayjt.Calibrator(MODEL)


def test_they_stay_with_the_model():
    gate = rayjt.NoisyMax([[[0.5, 0.5], [0, 1]]], leak=[0.1, 0.9])
    for model in (
        MODEL.with_tables({"smoke": [0.1, 0.9]}),
        MODEL.with_tables({"Has tuberculosis": gate}),
        MODEL.do({"Has tuberculosis": "no"}),
        pickle.loads(pickle.dumps(MODEL)),
        rayjt.Calibrator(MODEL).plan().searched_model(),
    ):
        assert model.annotations == MODEL.annotations
    assert MODEL.annotations.positions == {"tub": (1, 2)} and PLAIN.annotations.to_dict() == {}
    assert "tub" not in MODEL.with_annotations(display_names={"tub": None}).annotations.display_names


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"display_names": {"lungs": "x"}}, "Unknown variable 'lungs'"),
        ({"display_name": {}}, "Did you mean 'display_names'"),
        ({"descriptions": ["x"]}, "a dict by variable"),
        ({"descriptions": {"tub": "\x1b[2J"}}, "no control character"),
        ({"positions": {"tub": (1, float("nan"))}}, "two numbers"),
        ({"positions": {"tub": "12"}}, "two numbers"),
    ],
)
def test_bad_ones_are_refused(parts, message):
    with pytest.raises(rayjt.InputError, match=message):
        PLAIN.with_annotations(**parts)


def test_evidence_and_queries_take_display_names_and_a_real_name_wins(calibrator):
    truth = rayjt.Calibrator(PLAIN).calibrate({"xray": "yes", "smoke": "no"})
    posterior = calibrator.calibrate({"X-ray, chest": "yes", "smoke": "no"}, query=["Has tuberculosis"])
    assert posterior.evidence == truth.evidence and list(posterior) == ["tub"] and "Has tuberculosis" in posterior
    assert posterior["Has tuberculosis"] == pytest.approx(truth["tub"])
    assert calibrator.explain("Has tuberculosis").target == "tub"
    assert posterior.joint("Has tuberculosis", "smoke").variables == ("tub", "smoke")


def test_a_shared_display_name_or_a_variable_named_in_two_ways_is_refused(calibrator):
    with pytest.raises(rayjt.InputError, match="'Disease' is the display name of 'lung' and 'bronc'"):
        calibrator.calibrate({"Disease": "yes"})
    for _ in range(2):  # The second call finds the names cached.
        with pytest.raises(rayjt.InputError, match="twice"):
            calibrator.calibrate({"xray": "yes", "X-ray, chest": "no"})


@pytest.mark.filterwarnings("ignore::rayjt.InputWarning")
def test_columns_take_display_names(calibrator):
    def scored(**columns):
        frame = pa.table({name: [cell] for name, cell in columns.items()})
        return calibrator.predict(frame, ["Has tuberculosis"])["P(tub=yes)"][0].as_py()

    truth = pytest.approx(calibrator.calibrate({"xray": "yes", "smoke": "no"})["tub"]["yes"])
    assert scored(**{"X-ray, chest": "yes", "smoke": "no", "Has tuberculosis": "yes"}) == truth
    assert scored(**{" x-ray,  CHEST": "yes", "Smoke": "no"}) == truth
    assert scored(**{"X-ray, chest": "no", "xray": "yes", "smoke": "no"}) == truth
    with pytest.raises(rayjt.InputError, match="could be the variable 'lung' or 'bronc'"):
        scored(Disease="yes", lung="no")
    with pytest.raises(rayjt.InputError, match="nearly matches"):
        scored(**{"Xray chest": "yes", "smoke": "no"})
