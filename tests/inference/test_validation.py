"""Most probable states, known outcomes and unknown labels in a table of cases."""

import json
import math

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import rayjt
from rayjt.inference.predict import chunks
from tests.oracle import Enumeration

pytestmark = pytest.mark.filterwarnings("ignore::rayjt.InputWarning")
ASIA = rayjt.load("example:asia")
COLUMNS = ["smoke", "xray", "dysp", "bronc"]


@pytest.fixture(scope="module")
def calibrator():
    return rayjt.Calibrator(ASIA, workers=1)


@pytest.fixture(scope="module")
def cases():
    cells = np.random.default_rng(0).choice(["yes", "no", ""], (300, 4), p=[0.45, 0.45, 0.1])
    return pa.table(dict(zip(COLUMNS, cells.T)))


def posterior_of_bronc(row):
    return Enumeration(ASIA, {v: state for v, state in row.items() if state and v != "bronc"}).joint("bronc")


@pytest.mark.parametrize("workers", [1, 3])
def test_the_figures_are_those_of_enumeration_in_any_chunks(cases, workers, tmp_path, monkeypatch):
    losses, confusion = [], np.zeros((2, 2), int)
    for row in cases.to_pylist():
        if row["bronc"]:
            outcome, chances = ["yes", "no"].index(row["bronc"]), posterior_of_bronc(row)
            losses.append(-math.log(chances[outcome]))
            confusion[outcome, chances.argmax()] += 1
    monkeypatch.setattr(chunks, "_CHUNK_CELLS", 100)
    pyarrow.csv.write_csv(cases, tmp_path / "cases.csv")
    calibrator = rayjt.Calibrator(ASIA, workers=workers)
    for summary in (
        calibrator.validate(cases, ["bronc"]),
        calibrator.validate(tmp_path / "cases.csv", "bronc"),
        calibrator.predict_file(tmp_path / "cases.csv", tmp_path / "scored.csv", ["bronc", "lung"]),
        calibrator.predict_file(tmp_path / "cases.csv", tmp_path / "scored.csv", keep=["bronc"]),
    ):
        ((variable, found),) = summary.outcomes.items()
        assert (variable, summary.rows, found.rows, found.missing) == ("bronc", 300, len(losses), 300 - len(losses))
        assert found.log_loss == pytest.approx(np.mean(losses)) and np.array_equal(found.confusion, confusion)
        assert found.accuracy == confusion.trace() / len(losses)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_the_most_probable_state(calibrator, cases, library):
    frame = nw.from_arrow(cases[:30], backend=library).to_native()
    scored = calibrator.predict(frame, ["bronc"], most_probable=True)
    expected = [["yes", "no"][posterior_of_bronc(row).argmax()] for row in cases[:30].to_pylist()]
    assert type(scored) is type(frame) and nw.from_native(scored)["most_probable(bronc)"].to_list() == expected


def test_a_tie_goes_to_the_first_state_and_an_impossible_row_to_none(calibrator):
    frame = pd.DataFrame({"tub": ["no", "yes"], "either": [None, "no"]}, index=[7, 7])
    chosen = calibrator.predict(frame, ["smoke"], most_probable=True)["most_probable(smoke)"]
    assert chosen.iloc[0] == "yes" and pd.isna(chosen.iloc[1]) and list(chosen.index) == [7, 7]


def test_rows_that_cannot_be_compared_are_counted(calibrator):
    rows = [
        ("yes", "yes", "no"),
        ("no", "yes", "yes"),
        ("yes", "no", "perhaps"),
        ("no", "no", "NA"),
        ("no", "no", "yes"),
    ]
    summary = calibrator.validate(pd.DataFrame(rows, columns=["either", "tub", "lung"]), ["lung"])
    assert summary.outcomes["lung"].log_loss == math.inf
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["outcomes"]["lung"] == {
        **{"log_loss": None, "accuracy": 0.5, "rows": 2, "ruled_out": 1, "missing": 1, "unknown": 1, "impossible": 1},
        "confusion": {"yes": {"no": 1}, "no": {"no": 1}},
    }


def test_no_outcome_column_is_refused_and_no_rows_give_no_figures(calibrator, cases, tmp_path):
    with pytest.raises(rayjt.InputError, match="no outcome to compare with"):
        calibrator.validate(cases, ["lung"])
    (tmp_path / "empty.csv").write_text("xray,bronc\n")
    for empty in (cases[:0], tmp_path / "empty.csv"):
        assert math.isnan(calibrator.validate(empty, ["bronc"]).outcomes["bronc"].accuracy)


def test_unknown_labels_are_unobserved_only_when_asked(calibrator):
    frame = pa.table({"xray": ["blurred", "yes", "lost"], "smoke": ["yes", "quit", "NA"]})
    with pytest.raises(rayjt.InputError, match="unknown state 'blurred'"):
        calibrator.predict(frame, ["lung"])
    with pytest.warns(rayjt.InputWarning, match=r"3 cells \(2 in 'xray', 1 in 'smoke'\)"):
        scored = calibrator.predict(frame, ["lung"], unknown="unobserved")
    expected = [Enumeration(ASIA, given).joint("lung")[0] for given in ({"smoke": "yes"}, {"xray": "yes"}, {})]
    assert scored["P(lung=yes)"].to_pylist() == pytest.approx(expected)
    with pytest.raises(rayjt.InputError, match="'error' or 'unobserved'"):
        calibrator.predict(frame, unknown="ignore")
