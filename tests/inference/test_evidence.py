"""Evidence in every form that Python gives it means what the plain dict of labels means."""

import json
from collections import ChainMap, OrderedDict, UserDict, defaultdict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rayjt
from rayjt.cli import main
from rayjt.model.evidence import Encoder
from tests.oracle import Enumeration

ASIA = rayjt.load("example:asia")
MAPPINGS = {
    "dict": dict,
    "Series": lambda given: pd.Series(given, dtype=object),
    "MappingProxyType": MappingProxyType,
    "defaultdict": lambda given: defaultdict(str, given),
    "ChainMap": lambda given: ChainMap(given, dict.fromkeys(given, "hidden by the first map")),
    "OrderedDict": OrderedDict,
    "UserDict": UserDict,
}


@pytest.fixture(scope="module")
def asia():
    with rayjt.Calibrator(ASIA, ray="off") as calibrator:
        yield calibrator


def lung_by_enumeration(evidence):
    operands = [x for f in ASIA.factors for x in (f.table, [ASIA.number(v) for v in f.variables])]
    for variable, state in evidence.items():
        operands += [np.array(ASIA.states[variable]) == state, [ASIA.number(variable)]]
    weights = np.einsum(*operands, [ASIA.number("lung")])
    return weights[0] / weights.sum()


@pytest.mark.parametrize("kind", MAPPINGS)
@pytest.mark.parametrize("drops_gaps", [False, True])
def test_many_rows_on_one_calibrator(kind, drops_gaps):
    """Rows with the same values, or the same keys, observe different variables: none may get another's plan."""
    random = np.random.default_rng(0)
    with rayjt.Calibrator(ASIA, ray="off") as calibrator:
        for _ in range(300):
            row = {v: random.choice(["yes", "no", None, None]) for v in ("smoke", "xray", "dysp", "asia")}
            observed = {v: state for v, state in row.items() if state}
            posterior = calibrator.calibrate(MAPPINGS[kind](observed if drops_gaps else row))
            assert posterior["lung"]["yes"] == pytest.approx(lung_by_enumeration(observed), rel=1e-12)
            assert posterior.evidence == observed


@pytest.mark.parametrize("kind", MAPPINGS)
@pytest.mark.parametrize("weights", [{"no": 0.2, "yes": 0.8}, {False: np.float32(1), True: 4}])
def test_soft_evidence_goes_by_label(asia, kind, weights):
    assert asia.calibrate({"smoke": MAPPINGS[kind](weights)})["smoke"]["yes"] == pytest.approx(0.8)


GAPS = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), Decimal("NaN"), np.ma.masked]


@pytest.mark.parametrize("gap", [*GAPS, pa.scalar(None, pa.string()), ""], ids=repr)
def test_a_missing_value_is_unobserved_whatever_the_states_are_called(gap):
    model = rayjt.Model.markov({"v": ["None", "nan", "<NA>", "NaT", "--"]}, [])
    assert Encoder(model).encode({"v": gap})[0].tolist() == [-1]


def test_a_word_for_missing_is_unobserved_with_a_warning(asia):
    with pytest.warns(rayjt.InputWarning, match="'NA' is not a state of 'smoke'"):
        assert asia.calibrate({"smoke": "NA"}).evidence == {}


@pytest.mark.parametrize(
    ("states", "values", "expected"),
    [
        (["yes", "no"], [True, np.False_, "TRUE", "False", " Yes", b"no"], [0, 1, 0, 1, 0, 1]),
        (["1", "True", "0", "False"], [True, 1, 1.0, False, 0, 0.0, True], [1, 0, 0, 3, 2, 2, 1]),
        (["1.0", "2.0"], [2.0, 2, np.float32(1), "2", pa.scalar(2)], [1, 1, 0, 1, 1]),
        (["0.1", "0.2"], [np.float32(0.1), 0.2], [0, 1]),
        (["(0, 5]", "(5.0, inf]"], [pd.Interval(0.0, 5.0), pd.Interval(5, np.inf), "(0,5]"], [0, 1, 0]),
    ],
)
def test_values_that_stand_for_labels(states, values, expected):
    encoder = Encoder(rayjt.Model.markov({"7": states}, []))
    assert [encoder.encode({7: value})[0][0] for value in values] == expected
    assert [encoder.encode({"7": value})[0][0] for value in values] == expected


def test_a_repeated_label_may_agree(asia):
    assert asia.calibrate(pd.Series(["yes", None, True], ["smoke"] * 3)).evidence == {"smoke": "yes"}


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        (pd.Series(["yes", "no"], ["smoke", "smoke"]), "names 'smoke' twice"),
        (pd.Series(["yes", {"no": 1}], ["smoke", "smoke"]), "names 'smoke' twice"),
        (pd.Series([{"no": 1}, "yes"], ["smoke", "smoke"]), "names 'smoke' twice"),
        ({"smoke": pd.Series([1, 2], ["yes", "yes"])}, "smoke=yes two weights"),
        ({"smoke": {"yes": 1, True: 2}}, "smoke=yes two weights"),
        ({"smoke": pd.Series([0.8, 0.2])}, "Unknown state 0 of 'smoke'"),
        ({"smoke": {None: 1}}, "Unknown state None"),
        ({"smoke": pd.Series({"yes": 1, "no": np.nan})}, "weight of smoke=no"),
        ({"smoke": np.array([0.8, 0.1, 0.1])}, "each of the 2 states of 'smoke'.* has 3"),
        ({"smoke": [0.8, "yes"]}, "weight of smoke=no"),
        ({"smoke": [0.8, -0.2]}, "weight of smoke=no"),
        ({"smoke": {"yes", "noo"}}, "Did you mean 'no'"),
        ({"smoke": {"not": None}}, "Unknown state None"),
        ({"smoke": np.eye(2)}, "Unknown state array"),
        ({"smoke": 1}, "Unknown state 1"),
        ({"smok": None}, "Unknown variable 'smok'"),
        (pd.DataFrame({"smoke": ["yes"]}), "one case, not a table"),
    ],
)
def test_evidence_that_is_refused(asia, evidence, message):
    asia.calibrate({"smoke": "yes"})
    with pytest.raises(rayjt.InputError, match=message):
        asia.calibrate(evidence)


def test_true_is_not_the_first_of_two_numbered_states():
    with pytest.raises(rayjt.InputError, match="Unknown state True"):
        Encoder(rayjt.Model.markov({"v": ["1", "2"]}, [])).encode({"v": True})


def test_the_command_refuses_an_empty_state(capfd):
    assert main(["calibrate", "example:asia", "-e", "smoke="]) == 2
    assert "VARIABLE=STATE" in capfd.readouterr().err


def test_weights_may_be_decimals(asia):
    exact = asia.calibrate({"xray": {"yes": Decimal("0.8"), "no": Decimal("0.2")}})
    assert exact["lung"] == asia.calibrate({"xray": {"yes": 0.8, "no": 0.2}})["lung"]


def test_two_spellings_of_one_finding_agree(capfd):
    assert main(["calibrate", "example:asia", "-e", "xray=TRUE", "-e", "xray=yes", "-q", "lung"]) == 0
    assert f"{lung_by_enumeration({'xray': 'yes'}):.6f}" in capfd.readouterr().out


GRADED = rayjt.Model.bayesian(
    {"grade": ["1", "2", "3"], "mood": ["not", "so", "very"], "go!": ["yes", "no"]},
    {
        "grade": ([], [0.5, 0.3, 0.2]),
        "mood": (["grade"], [[0.1, 0.2, 0.7], [0.3, 0.3, 0.4], [0.8, 0.2, 0]]),
        "go!": (["mood"], [[0.1, 0.9], [0.5, 0.5], [0.8, 0.2]]),
    },
)
#: A variable, its finding in Python and JSON, the same for `-e`, and the weights that both mean.
PARTIAL_FINDINGS = [
    ("grade", {"not": 2}, ["grade!=2"], [1, 0, 1]),
    ("grade", {"not": [1, 2]}, ["grade!=1", "grade!=2"], [0, 0, 1]),
    ("grade", {"not": ["3", "1"]}, ["grade!=1,3"], [0, 1, 0]),
    ("grade", ["3", "2"], ["grade=2,3"], [0, 1, 1]),
    ("grade", ["2"], ["grade!=1", "grade=2"], [0, 1, 0]),
    ("grade", [1, 2, 3], ["grade=3:3,1:1,2:2"], [1, 2, 3]),
    ("grade", [0.5, 0, 0], ["grade=1:0.5,2:2", "grade!=2"], [0.5, 0, 0]),
    ("mood", {"not": 3}, ["mood=not:3"], [3, 0, 0]),
    ("mood", {"not": "not"}, ["mood!=not"], [0, 1, 1]),
    ("go!", "yes", ["go!=yes"], [1, 0]),
    ("go!", {"not": True}, ["go!!=yes"], [0, 1]),
]


@pytest.mark.parametrize(("variable", "finding", "words", "weights"), PARTIAL_FINDINGS)
def test_sets_exclusions_and_vectors(variable, finding, words, weights, tmp_path, capfd):
    truth = Enumeration(GRADED, {variable: dict(zip(GRADED.states[variable], weights))})
    truth.check(rayjt.Calibrator(GRADED).calibrate({variable: finding}))
    rayjt.save(GRADED, tmp_path / "graded.rjt")
    (tmp_path / "seen.json").write_text(json.dumps({variable: finding}))
    for options in (["--evidence", str(tmp_path / "seen.json")], [part for word in words for part in ("-e", word)]):
        assert main(["calibrate", str(tmp_path / "graded.rjt"), "--format", "json", *options]) == 0
        record = json.loads(capfd.readouterr().out)
        assert record["log_evidence"] == pytest.approx(truth.log_evidence)
        assert list(record["marginals"]["mood"].values()) == pytest.approx(truth.joint("mood"))


@pytest.mark.parametrize(
    "finding", [{1, 3}, frozenset("13"), ("1", "3"), np.array([1.0, 0, 1]), np.arange(3) != 1, pa.array([1, 0, 1])]
)
def test_other_containers(finding):
    assert rayjt.Calibrator(GRADED).calibrate({"grade": finding}).evidence == {"grade": {"1": 1, "2": 0, "3": 1}}


@pytest.mark.parametrize("words", ["-e smoke=yes -e smoke!=yes", "-e smoke!=yes -e smoke!=no"])
def test_the_command_refuses_to_rule_out_every_state(words, capfd):
    assert main(["calibrate", "example:asia", *words.split()]) == 2
    assert "leaves 'smoke' no state" in capfd.readouterr().err
