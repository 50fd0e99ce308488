"""Users' tables, graphs and options; long files, workers and checkpoints."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rayjt
from rayjt.fitting import cases, expectation, reading
from tests.fitting.textbook import assert_same_tables, em_step, sampled
from tests.oracle import random_model

MODEL = random_model(1, variables=6, zeros=0)
FRAME = sampled(MODEL, 600, missing=0.5)
GRAPH = {"wet": ["rain"]}
DAYS = pd.DataFrame({"rain": ["yes", "no", "no"], "wet": ["yes", "no", "yes"], "n": [1, 2, 3]})


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(reading, "rows_in_memory", lambda cells: 64)
    monkeypatch.setattr(cases, "_MERGED_CELLS", 1000)


def test_a_graph_takes_its_states_from_the_columns():
    columns = {
        "numbers": [10, 2, None, 2],
        "spellings": ["1.0", "1", "0.50", "NA"],
        "rounded": [-0.0, 0.0, 1.0, 0.0],
        "ranges": ["1_5", "15", "15", "15"],
        "words": [" b", "a", "None", ""],
        "flags": [True, False, True, True],
        "declared": pd.Categorical(["low", "high", "low", None], ["low", "middle", "high"]),
        "bins": pd.cut([1, 30, 7, 8], [0, 5, 10, 100]),
        "given": ["YES", "no", "yes", "no"],
    }
    with pytest.warns(rayjt.InputWarning, match="'NA', in 1 cell"):
        model = rayjt.fit(
            {name: [] for name in columns}, pd.DataFrame(columns), prior=0, states={"given": ["yes", "no"]}
        ).model
    assert {v: dict(zip(model.states[v], table.round(2))) for (v,), table in model.factors} == {
        "numbers": {"2": 0.67, "10": 0.33},
        "spellings": {"0.50": 0.33, "1": 0.67},
        "rounded": {"0": 0.75, "1": 0.25},
        "ranges": {"15": 0.75, "1_5": 0.25},
        "words": {"None": 0.33, "a": 0.33, "b": 0.33},
        "flags": {"False": 0.25, "True": 0.75},
        "declared": {"low": 0.67, "middle": 0, "high": 0.33},
        "bins": {"(0, 5]": 0.25, "(5, 10]": 0.5, "(10, 100]": 0.25},
        "given": {"yes": 0.5, "no": 0.5},
    }
    assert (model.states["numbers"], model.states["declared"]) == (("2", "10"), ("low", "middle", "high"))


@pytest.mark.parametrize("kind", ["csv", "parquet", "pandas", "polars"])
def test_a_table_in_many_blocks_and_over_the_budget_gives_the_same_fit(kind, tmp_path, short_blocks):
    """Sorted, so that each block meets other labels."""
    frame, path = FRAME.sort_values(list(FRAME)).assign(n=np.arange(600) % 4), tmp_path / f"cases.{kind}"
    if kind in ("csv", "parquet"):
        getattr(frame, f"to_{kind}")(path, index=False)
    data = {"pandas": frame, "polars": pl.from_pandas(frame)}.get(kind, path)
    fitted = rayjt.fit(dict(MODEL.parents), data, weights="n", max_iterations=2, memory="100kB", workers=1)
    uniform = MODEL.with_tables({n: np.full(t.shape, 1 / t.shape[-1]) for n, (_, t) in enumerate(MODEL.factors)})
    assert (fitted.rows, fitted.weight) == (600, 900)
    assert_same_tables(fitted.model, em_step(em_step(uniform, frame, 1, frame["n"]), frame, 1, frame["n"]))


def test_weights_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "days.csv").write_text("Rain ; N\nyes;0,5\n;\nno;1,5\n;\n")
    fitted = rayjt.fit({"rain": []}, tmp_path / "days.csv", weights="n", prior=0)
    assert fitted.method == "counts" and fitted.model.table("rain").table.tolist() == [0.75, 0.25]


def test_a_series_of_weights_goes_by_its_index():
    weights = pd.Series([30, 99, 10, 20], [2, 7, 0, 1])
    table = rayjt.fit(GRAPH, DAYS[["rain", "wet"]], weights=weights, prior=0).model.table("wet").table
    assert table.tolist() == [[0.4, 0.6], [0, 1]]


def test_a_file_gives_the_states_that_its_frame_does(tmp_path):
    frame = pd.DataFrame({"bins": pd.cut([1, 30, 7, 8], [0, 5, 10, 100]), "visits": [10, 2, None, 0]})
    frame.to_csv(tmp_path / "cases.csv", index=False)
    for data in (frame, tmp_path / "cases.csv"):
        states = rayjt.fit([("bins", "visits")], data).model.states
        assert states == {"bins": ("(0, 5]", "(5, 10]", "(10, 100]"), "visits": ("0", "2", "10")}


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (["TRUE", "True", "false"], ("false", "TRUE")),
        (["many", "10", "2", "2.0"], ("2", "10", "many")),
        ([">=10", "5-10", "<5"], ("<5", "5-10", ">=10")),
        (["caf\u00e9", "cafe\u0301"], ("caf\u00e9",)),
        (["+", "-", "0"], ("0", "+", "-")),
    ],
)
def test_spellings_are_joined_and_states_ascend(cells, states):
    assert rayjt.fit({"x": []}, pd.DataFrame({"x": cells})).model.states["x"] == states


def test_a_graph_may_be_a_list_of_arrows_or_a_digraph():
    for graph in ([("rain", "wet")], nx.DiGraph([("rain", "wet")])):
        assert rayjt.fit(graph, DAYS, ignore=["n"]).model.parents == {"rain": (), "wet": ("rain",)}


@pytest.mark.parametrize("repeats", [2, 33, 100])
@pytest.mark.parametrize("states", [None, {"ward": ["A", "B"], "sick": 2}])
@pytest.mark.parametrize("last", [",Total,,", "Grand total:,,1,1"])
def test_a_row_of_totals_is_refused(tmp_path, short_blocks, repeats, states, last):
    (tmp_path / "cases.csv").write_text("id,ward,sick,n\n" + "x,A,1,2\ny,B,0,3\n" * repeats + last + "\n,,,\n")
    with pytest.raises(rayjt.InputError, match=f"line {2 * repeats + 2}: this is a row of totals"):
        rayjt.fit({"sick": ["ward"]}, tmp_path / "cases.csv", states=states, weights="n", ignore=["id"])


def test_sums_are_totals_without_a_title_but_a_case_is_not():
    counts = pd.DataFrame({"a": [1, 1, 1, 0, 3], "n": [2, 2, 2, 2, 8]})
    with pytest.raises(rayjt.InputError, match="row 5: this is a row of totals"):
        rayjt.fit({"a": []}, counts, weights="n")
    assert rayjt.fit({"a": []}, counts.assign(a=[0, 1, 0, 1, 1]), weights="n").rows == 5
    assert rayjt.fit({"a": ["b"]}, counts.assign(b="x"), weights="n").rows == 5
    assert rayjt.fit({"a": []}, pd.DataFrame({"a": ["total", "partial", "total"]})).rows == 3
    assert rayjt.fit({"a": []}, pd.DataFrame({"a": ["partial", "total"]}), states={"a": ["partial", "total"]}).rows == 2


def test_an_unused_column_may_end_in_a_date_that_python_lacks(tmp_path):
    pq.write_table(pa.table({"a": ["x", "y"], "until": pa.array([1, 2**62], pa.timestamp("ms"))}), tmp_path / "t.pq")
    assert rayjt.fit({"a": []}, tmp_path / "t.pq", ignore=["until"]).rows == 2


def test_saving_a_fit_for_its_model_is_named(tmp_path):
    with pytest.raises(rayjt.InputError, match="a fit's `model`"):
        rayjt.save(rayjt.fit(GRAPH, DAYS, weights="n"), tmp_path / "m.bif")


def test_a_store_moves_to_a_file_and_gives_back_what_it_took():
    store, block = cases.CaseStore(memory=100), cases.Cases(np.eye(9, dtype=np.int8), np.ones(9), np.arange(9))
    for each in (block, block.only(slice(0)), block.only(slice(4, 6))):
        store.add(each)
    assert store._file._rolled
    assert [each.codes.argmax(axis=0).tolist() for each in store] == [list(range(9)), [], [4, 5]]


def test_workers_and_ray_change_no_digit(local_ray, monkeypatch):
    monkeypatch.setattr(expectation, "_SHORTEST_SECONDS", 0)
    fits = [
        rayjt.fit(MODEL, FRAME, max_iterations=3, workers=workers, ray=ray)
        for workers, ray in ((1, "off"), (3, "off"), (2, "local"))
    ]
    assert fits[0].history == fits[1].history == fits[2].history


def test_an_interrupted_fit_resumes_to_the_same_end(tmp_path):
    def stop(stage, done, total):
        if stage == "start 2 of 2, iteration 23":
            raise KeyboardInterrupt

    options, stages = {"restarts": 1, "prior": 0, "checkpoint": tmp_path / "fit.checkpoint"}, []
    whole = rayjt.fit(MODEL, FRAME, restarts=1, prior=0)
    assert not rayjt.fit(MODEL, FRAME, max_iterations=5, **options).converged
    with pytest.raises(KeyboardInterrupt):
        rayjt.fit(MODEL, FRAME, progress=stop, **options)
    resumed = rayjt.fit(MODEL, FRAME, progress=lambda stage, *_: stages.append(stage), **options)
    assert resumed.to_dict() == whole.to_dict()
    assert next(stage for stage in stages if "iteration" in stage) == "start 2 of 2, iteration 23"
    saved = options["checkpoint"].read_bytes()
    for data, change, name in ((FRAME[1:], {}, "data"), (FRAME, {"prior": 1}, "prior"), (FRAME, {"seed": 4}, "seed")):
        with pytest.raises(rayjt.InputError, match=f"checkpoint of another fit: they differ in the {name}"):
            rayjt.fit(MODEL, data, **options | change)
    assert options["checkpoint"].read_bytes() == saved


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (GRAPH, DAYS, {"prior": -1}, "prior must be a number that is not negative"),
        (GRAPH, DAYS, {"max_iterations": 2.5}, "max_iterations must be a whole number"),
        (GRAPH, DAYS[:0], {}, "has no rows"),
        (GRAPH, DAYS, {"weights": [1, 2]}, "has 3 rows, but there are 2 weights"),
        (GRAPH, DAYS, {"weights": [0, 0, 0]}, "add up to 0"),
        (GRAPH, DAYS, {"weights": "m"}, "no column 'm' to weigh rows by"),
        (GRAPH, DAYS.assign(n=[1, -2, 3]), {"weights": "n"}, "row 2, column 'n': a weight must be.*is -2"),
        (GRAPH, DAYS.assign(n=[1, 2, None]), {"weights": "n"}, "row 3, column 'n': a weight must be.*is missing"),
        (GRAPH, DAYS.assign(wet=None), {}, "The column of 'wet' is empty"),
        (GRAPH, DAYS.assign(wet=[[1], [2], [3]]), {}, "column 'wet'.* is not a state"),
        (GRAPH, DAYS, {"states": {"wet": ["yes", "damp"]}}, "row 2, column 'wet': unknown state 'no'"),
        (GRAPH, DAYS, {"states": {"wett": 2}}, "Did you mean 'wet'"),
        (GRAPH, DAYS, {"states": ["wet"]}, "states is a dict"),
        (GRAPH, DAYS, {"fixed": ["wet"]}, "no tables to hold"),
        (GRAPH, DAYS.rename(columns={"rain": "rains"}), {}, "nearly matches the variable 'rain'.*\n.*--ignore"),
        ({"wet": ["cloud"]}, DAYS, {}, "no column for 'cloud'. If it is latent"),
        ({"wet": ["rain"], "rain": ["wet"]}, DAYS, {}, "has a cycle"),
        (["rain", "wet"], DAYS, {}, "fit needs a Model"),
        (nx.Graph([("rain", "wet")]), DAYS, {}, "fit needs a Model"),
        (GRAPH, DAYS, {"weights": pd.Series([1, 2, 3], [1, 2, 3])}, "index of weights must name each row"),
        ({"x": []}, pd.DataFrame({"x": [*(f"{n},5" for n in range(50)), "about 3"]}), {}, "look like measurements"),
        ({"x": []}, pd.DataFrame({"x": ["1", "#DIV/0!", "2"]}), {}, "has '#DIV/0!' among its numbers"),
        ({"x": []}, pd.DataFrame({"x": ["1", ".", "2"]}), {}, "has '.' among its numbers"),
        ({"x": []}, pd.DataFrame({"x": np.arange(50) / 7}), {}, "look like measurements"),
        ({"x": []}, pd.DataFrame({"x": np.arange(2000)}), {}, "over 1,000 different values"),
        (MODEL, FRAME, {"fixed": ["v9"]}, "Unknown variable 'v9'"),
        (MODEL, FRAME.mask(FRAME.notna()), {}, "nothing to fit to"),
    ],
)
def test_bad_input_is_named(model, data, options, message):
    with pytest.raises(rayjt.InputError, match=message):
        rayjt.fit(model, data, **options)


def test_tables_that_cannot_fit_in_memory_are_refused():
    frame = pd.DataFrame(np.eye(45, dtype=int)).add_prefix("v")
    with pytest.raises(rayjt.TooLarge, match="The table of 'v0', over its 44 parents"):
        rayjt.fit({"v0": list(frame)[1:]}, frame)


def test_the_notebook_view_keeps_names_as_text():
    html = rayjt.fit({"<b>": ["rain"]}, DAYS.assign(**{"<b>": ["x", None, "y"]}), max_iterations=1)._repr_html_()
    assert "NOT CONVERGED" in html and "&lt;b&gt; | rain" in html
