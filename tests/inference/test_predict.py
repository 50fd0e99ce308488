"""`predict` gives what `calibrate` gives, row by row, from frames and from files."""

import csv
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rayjt
from rayjt.cli import main
from rayjt.inference.predict import chunks, files, repeats
from tests.corpus import CORPUS, needs_corpus, reference

pytestmark = pytest.mark.filterwarnings("ignore::rayjt.InputWarning")

TRAPS = sorted(path.name for path in CORPUS.glob("traps/*") if path.suffix in (".bif", ".uai"))


@pytest.fixture(scope="module")
def asia():
    with rayjt.Calibrator(rayjt.load("example:asia"), ray="off", workers=2) as calibrator:
        yield calibrator


def random_cases(model, rows, share=0.4, seed=0):
    """States drawn uniformly, so that a model with zeros gets impossible cases too."""
    random = np.random.default_rng(seed)
    return [
        {v: states[random.integers(len(states))] for v, states in model.states.items() if random.random() < share}
        for _ in range(rows)
    ]


def as_table(model, cases):
    return pa.table({v: pa.array([case.get(v) for case in cases], pa.string()) for v in model.states})


def write_csv(path, model, cases):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, ["id", *model.states])
        writer.writeheader()
        writer.writerows({"id": f"{number:05}", **case} for number, case in enumerate(cases))
    return path


def limit_chunks(monkeypatch, rows):
    for module in (chunks, files):
        monkeypatch.setattr(module, "rows_in_memory", lambda width: rows)


def assert_equals_calibrate(calibrator, cases, scored, query=None):
    """Returns the number of impossible cases."""
    impossible = 0
    for case, row in zip(cases, scored.to_pylist(), strict=True):
        found = [row[f"P({v}={s})"] for v in query or calibrator.model.states for s in calibrator.model.states[v]]
        try:
            posterior = calibrator.calibrate({v: s for v, s in case.items() if v not in (query or ())})
        except rayjt.ImpossibleEvidence:
            assert row["log_evidence"] == -math.inf
            assert all(p is None or math.isnan(p) for p in found)
            impossible += 1
            continue
        assert row["log_evidence"] == pytest.approx(posterior.log_evidence, rel=1e-9, abs=1e-9)
        expected = np.concatenate([posterior.marginals[v] for v in query or calibrator.model.states])
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
    return impossible


@pytest.mark.parametrize("name", ["asia", "grid-4", "pedigree-6x2", "diagnosis-8", "chain-12x5"])
@pytest.mark.parametrize("queried", [0, 1, 3])
def test_rows_equal_calibrations(name, queried):
    model = rayjt.load(f"example:{name}")
    query = list(model.states)[::-2][:queried] or None
    cases = random_cases(model, 37, seed=queried)
    with rayjt.Calibrator(model, ray="off") as calibrator:
        assert_equals_calibrate(calibrator, cases, calibrator.predict(as_table(model, cases), query=query), query)


def test_impossible_and_empty_rows_are_counted(asia):
    cases = [{"tub": "yes", "either": "no"}, {"tub": "yes"}, {}]
    with pytest.warns(rayjt.InputWarning) as notes:
        scored = asia.predict(as_table(asia.model, cases))
    assert assert_equals_calibrate(asia, cases, scored) == 1
    assert "no probabilities: 1 of 3 rows" in str(notes[0].message)
    assert "prior probabilities: 1 of 3 rows" in str(notes[1].message)


@pytest.mark.parametrize("from_file", [False, True])
def test_notes_reach_the_callers_line_once_from_all_workers(asia, tmp_path, monkeypatch, from_file):
    limit_chunks(monkeypatch, 7)
    frame = pd.DataFrame({"chest_xray": "yes", "smoke": ["yes", "NA", "?", "NA"] * 25})
    frame.to_csv(path := tmp_path / "cases.csv", index=False)
    with pytest.warns(rayjt.InputWarning) as notes:
        asia.predict_file(path, tmp_path / "scored.csv") if from_file else asia.predict(frame)
    endings = [str(note.message).partition(": ")[2] for note in notes]
    assert endings == ["'chest_xray'.", "'NA', '?', in 75 cells.", "75 of 100 rows."]
    assert {note.filename for note in notes} == {__file__}


def test_rows_that_underflow_among_rows_that_do_not():
    signs = [f"sign{number}" for number in range(400)]
    tables = {sign: (["cause"], [[0.999, 0.001], [0.001, 0.999]]) for sign in signs}
    model = rayjt.Model.bayesian(dict.fromkeys(["cause", *signs], 2), {"cause": ([], [0.3, 0.7]), **tables})
    opposed = {sign: str(number // 200) for number, sign in enumerate(signs)}
    cases = [{"sign0": "1"}, opposed, dict.fromkeys(signs, "0"), {}]
    with rayjt.Calibrator(model, ray="off") as calibrator:
        scored = calibrator.predict(as_table(model, cases), query=["cause"])
        assert_equals_calibrate(calibrator, cases, scored, ["cause"])
    assert scored["log_evidence"][1].as_py() == pytest.approx(200 * math.log(0.999 * 0.001), rel=1e-12)
    assert scored["P(cause=0)"][1].as_py() == pytest.approx(0.3, abs=1e-9)


@needs_corpus
@pytest.mark.parametrize(
    "name", [*(f"traps/{name}" for name in TRAPS), "networks/alarm.bif.gz", "formats/made_noisymax.xdsl"]
)
def test_the_corpus_cases_as_one_table(name):
    model = rayjt.load(CORPUS / name)
    cases = [case["evidence"] for case in reference(CORPUS / name)]
    cases = [case for case in cases if all(isinstance(state, str) for state in case.values())] + random_cases(model, 5)
    with rayjt.Calibrator(model, ray="off") as calibrator:
        assert_equals_calibrate(calibrator, cases, calibrator.predict(as_table(model, cases)))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("rows", [0, 2])
def test_the_same_kind_of_frame_comes_back(asia, make, rows):
    frame = make({"id": [7, 8], "smoke": ["yes", None]})[:rows]
    scored = asia.predict(frame, query="lung")
    assert type(scored) is type(frame)
    columns = pa.table(scored.collect() if make is pl.LazyFrame else scored).to_pydict()
    assert list(columns) == ["id", "smoke", "log_evidence", "P(lung=yes)", "P(lung=no)"]
    assert columns["id"] == [7, 8][:rows]
    assert columns["P(lung=yes)"] == pytest.approx([0.1, 0.055][:rows])


def test_a_pandas_frame_keeps_its_index_and_owns_its_numbers(asia):
    frame = pd.DataFrame({"smoke": ["yes", "no", None], 5: [[1], {}, 2]}, index=pd.Index(["b", "a", "b"], name="who"))
    before = frame.copy()
    scored = asia.predict(frame, query=["lung"])
    asia.predict(frame[::-1], query=["lung"])
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(scored[["smoke", 5]], before)
    assert scored["P(lung=yes)"].tolist() == pytest.approx([0.1, 0.01, 0.055])


def test_a_dict_of_columns_comes_back_as_a_dict(asia):
    batch = {"id": np.arange(3), "smoke": np.array(["yes", "no", None], object), "xray": [None, np.nan, None]}
    scored = asia.predict(batch, query=["lung"], most_probable=True)
    assert list(batch) == ["id", "smoke", "xray"]
    assert all(scored[name] is column for name, column in batch.items())
    assert scored["P(lung=yes)"].tolist() == pytest.approx([0.1, 0.01, 0.055])
    assert scored["most_probable(lung)"].tolist() == ["no"] * 3


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"smoke": "yes"}, r"'smoke' needs a list .* \['yes'\]"), ({"smoke": ["yes"], "xray": ["no", "no"]}, "length")],
)
def test_a_dict_that_is_not_a_table_is_refused(asia, columns, cause):
    with pytest.raises(rayjt.InputError, match=cause):
        asia.predict(columns)


def test_what_is_not_a_frame_is_refused(asia):
    with pytest.raises(rayjt.InputError, match="Expected a data frame"):
        asia.predict([{"smoke": "yes"}])


@pytest.mark.parametrize("digests_collide", [False, True])
def test_repeated_rows_are_scored_once(monkeypatch, digests_collide):
    if digests_collide:
        monkeypatch.setattr(repeats, "_digests", lambda codes: codes[0])
    codes = np.random.default_rng(0).integers(-1, 2, (3, 1000), np.int32)
    asked = []

    def score(cases):
        asked.append(cases.shape[1])
        return cases * 2.0

    assert np.array_equal(repeats.score_distinct(score, codes, 1e-6, 3), codes * 2)
    assert asked == [1000 if digests_collide else 27]


@pytest.mark.parametrize("costly", [False, True])
def test_files_and_frames_in_many_chunks(asia, tmp_path, monkeypatch, costly):
    cases = random_cases(asia.model, 300)
    whole = asia.predict(as_table(asia.model, cases))
    limit_chunks(monkeypatch, 23)
    monkeypatch.setattr(files, "_COSTLY", 0 if costly else math.inf)
    asia.predict_file(write_csv(tmp_path / "cases.csv", asia.model, cases), tmp_path / "scored.parquet")
    from_file = pq.read_table(tmp_path / "scored.parquet")
    assert from_file["id"].to_pylist() == [f"{number:05}" for number in range(300)]
    for scored in (from_file.drop("id"), asia.predict(as_table(asia.model, cases))):
        pd.testing.assert_frame_equal(scored.to_pandas(), whole.to_pandas(), rtol=1e-12)


def test_chunks_spread_over_ray(local_ray, asia, tmp_path, monkeypatch):
    limit_chunks(monkeypatch, 50)
    cases = random_cases(asia.model, 200)
    path = write_csv(tmp_path / "cases.csv", asia.model, cases)
    with rayjt.Calibrator(asia.model, ray="local", workers=2) as calibrator:
        calibrator.predict_file(path, tmp_path / "scored.parquet")
        assert_equals_calibrate(asia, cases, pq.read_table(tmp_path / "scored.parquet"))
        assert_equals_calibrate(asia, cases, calibrator.predict(as_table(asia.model, cases)))
        with pytest.warns(rayjt.InputWarning, match="'NA', in 1 cell"):
            calibrator.predict_file(write_csv(path, asia.model, [*cases, {"xray": "NA"}]), tmp_path / "scored.csv")
        write_csv(path, asia.model, [*cases, {"xray": "maybe"}])
        with pytest.raises(rayjt.InputError, match="line 202, column 'xray': unknown state 'maybe'"):
            calibrator.predict_file(path, tmp_path / "failed.csv")
    assert not (tmp_path / "failed.csv").exists()


def test_a_long_stream_on_two_cores_starts_no_ray(no_ray, asia, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SECONDS_PER_CELL", 100.0)
    monkeypatch.setattr("rayjt.runtime.ray.tasks.RayTasks", lambda *_: pytest.fail("Ray was started"))
    cases = random_cases(asia.model, 5)
    with rayjt.Calibrator(asia.model, workers=2) as calibrator:
        calibrator.predict_file(write_csv(tmp_path / "cases.csv", asia.model, cases), tmp_path / "scored.parquet")
    assert_equals_calibrate(asia, cases, pq.read_table(tmp_path / "scored.parquet"))


def test_the_command(tmp_path, capfd):
    path = tmp_path / "patients.csv"
    path.write_text('name,Smoke ,lung,tub,either\n"Doe, J",yes,no,,\nRoe,,?!,yes,no\n')
    assert main(["predict", "example:asia", str(path), "--query", "lung"]) == 0
    header, possible, impossible = csv.reader(capfd.readouterr().out.splitlines())
    assert header == ["name", "Smoke ", "lung", "tub", "either", "log_evidence", "P(lung=yes)", "P(lung=no)"]
    assert possible[:5] == ["Doe, J", "yes", "no", "", ""]
    assert list(map(float, possible[5:])) == pytest.approx([math.log(0.5), 0.1, 0.9])
    assert impossible == ["Roe", "", "?!", "yes", "no", "-inf", "", ""]


def test_the_command_reads_parquet_and_keeps_its_types(tmp_path):
    frame = pd.DataFrame({"age": [61.5, 40], "smoker": [1, 2], "xray": pd.Categorical(["yes", None])}, index=["p", "q"])
    frame.to_parquet(cases := tmp_path / "cases.parquet")
    arguments = ["predict", "example:asia", str(cases), "-o", str(tmp_path / "scored.parquet")]
    assert main(arguments) == 2
    assert main([*arguments, "--keep", "smoker"]) == 0
    scored = pd.read_parquet(tmp_path / "scored.parquet")
    pd.testing.assert_frame_equal(scored[frame.columns], frame)
    assert scored["P(xray=yes)"].tolist() == pytest.approx([1, 0.11029004])


def test_the_command_never_replaces_its_input(tmp_path):
    (path := tmp_path / "cases.csv").write_text("smoke\nyes\n")
    assert main(["predict", "example:asia", str(path), "-o", str(path)]) == 2
    assert path.read_text() == "smoke\nyes\n"
