import json
from pathlib import Path

import pytest

import rayjt
from tests.fitting.textbook import assert_same_tables, sampled

ASIA = rayjt.load("example:asia")


def test_the_command_writes_what_python_fits(rayjt_command):
    sampled(ASIA, 300, missing=0.3).to_csv("cases.csv", index=False, sep=";", encoding="utf-16")
    line = "fit example:asia cases.csv --encoding utf-16 --prior 2 --fixed either,asia -o fitted.bif --report fit.html"
    summary = rayjt_command(line, "--format", "json").json
    fitted = rayjt.fit(ASIA, "cases.csv", prior=2, fixed=["either", "asia"], encoding="utf-16")
    assert summary == fitted.to_dict()
    assert_same_tables(rayjt.load("fitted.bif"), fitted.model)
    assert f"Converged after {fitted.iterations} iterations" in Path("fit.html").read_text()


def test_the_summary_is_strict_json_though_the_start_has_zeros(rayjt_command):
    sampled(ASIA, 30, missing=0.3).to_csv("cases.csv", index=False)
    for iterations in (0, 2):
        finished = rayjt_command(
            "fit example:asia cases.csv -o out.bif --format json --report r.html --max-iterations", iterations
        )
        assert "only 0 and 1: the tables of 'either'" in finished.err
        assert json.loads(finished.out, parse_constant=pytest.fail)["iterations"] == iterations


def test_a_fit_that_has_not_converged_is_written_and_can_go_on(rayjt_command):
    Path("graph.json").write_text('{"xray": ["ill"], "dysp": ["ill"], "lung": ["ill"]}')
    sampled(ASIA, 300).to_csv("cases.csv", index=False)
    line = "fit graph.json cases.csv -o fitted.xdsl --states ill=2 --states lung=yes,no --checkpoint saved"
    stopped = rayjt_command(line, "--max-iterations", 2)
    assert stopped.status == 5 and "NOT CONVERGED after 2 iterations" in stopped.out
    assert rayjt.load("fitted.xdsl").states["lung"] == ("yes", "no")
    resumed = rayjt_command(line)
    assert resumed.status == 0 and "Resuming from saved" in resumed.err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("example:asia cases.csv -o cases.csv", 2, "must end with one of"),
        ("example:asia cases.csv -o out.bif --checkpoint cases.csv", 2, "cases.csv"),
        ("example:asia cases.csv -o out.bif --states tub", 2, "write VARIABLE=A,B,C"),
        ("example:asia cases.csv -o out.bif --fixed either", 3, "row 2 of the cases is impossible"),
        ("example:asia cases.csv -o out.bif --weights tub", 2, "line 2: column 'tub' has 'no', which is not a number"),
        ("example:grid-3 cases.csv -o out.bif", 2, "Cannot write out.bif"),
        ("list.json cases.csv -o out.bif", 2, "list.json: A graph is a JSON object"),
    ],
)
def test_a_refused_fit_writes_nothing(line, status, message, rayjt_command):
    Path("cases.csv").write_text("tub,either\nno,no\nyes,no\n")
    Path("list.json").write_text('[["a", "b"]]')
    finished = rayjt_command(f"fit {line}")
    assert finished.status == status and message in finished.err
    assert sorted(path.name for path in Path().iterdir()) == ["cases.csv", "list.json"]
