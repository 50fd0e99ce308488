"""Each reader on text written from its format's description: dialects, faults and limits."""

import gzip
import itertools
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import rayjt
from rayjt.formats import source
from tests.formats.models import SMALL, TEXTS, assert_same_tables, joint, load_text, noisy_max

pytestmark = pytest.mark.filterwarnings("error::rayjt.InputWarning")
C_ROWS = TEXTS["bif"][TEXTS["bif"].index("  (a0, b0)") : -2]
CHILD_FASTEST = "0.1 0.9 0.2 0.8 0.3 0.7 0.45 0.55 0.6 0.4 0.85 0.15"
CHILD_SLOWEST = "0.1 0.2 0.3 0.45 0.6 0.85 0.9 0.8 0.7 0.55 0.4 0.15"
SAVED_AS = {
    "as is": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


def edited(extension, old, new):
    assert old in TEXTS[extension]
    return TEXTS[extension].replace(old, new, 1)


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("extension", TEXTS)
def test_every_format_gives_the_same_joint(tmp_path, extension, saved):
    model = load_text(tmp_path, extension.upper(), SAVED_AS[saved](TEXTS[extension]))
    np.testing.assert_allclose(joint(model), joint(SMALL), atol=1e-16)
    assert extension in ("uai", "fg") or dict(model.states) == dict(SMALL.states)


@pytest.mark.parametrize(
    ("extension", "old", "new"),
    [
        ("bif", C_ROWS, f"table {CHILD_SLOWEST};"),
        ("bif", "(a0, b0) 0.1, 0.9;", "default 0.1, 0.9;"),
        ("bif", "(a2, b1) 0.85, 0.15;", "(*, b1) 0.85, 0.15;"),
        ("bif", "(a2, b1) 0.85, 0.15;", '/* (a0, b0) 1, 0;\n */ ("a2" "b1") 8.5e-1 .15 // last\n'),
        ("bif", "( C | A, B ) {", '( "C" "A" "B" ) { property "url = http://x; {y}" ; property at = (1, 2)\n'),
        ("bif", "table 0.9, 0.1;", "table 0.90045, 0.10005;"),
        ("bif", "variable B { type discrete", "VARIABLE B { PROPERTY x = 1; TYPE DISCRETE"),
        ("bif", TEXTS["bif"], TEXTS["xml"]),
        ("xml", "<BIF VERSION", '<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*>]>\n<BIF xmlns="urn:x" VERSION'),
        ("net", TEXTS["net"], "class small {" + TEXTS["net"].partition("\n")[2] + "}"),
        ("net", "data = (0.9 0.1);", "model_data = (if (A == 1, 2, 3)); data = (0.9 0.1);"),
        ("dne", "states = (b0, b1);", 'statetitles = ("b0", "b1");'),
        ("dne", "node B { states = (b0, b1);", "define node T { states = (b0, b1); probs = (1, 0); }; node B (T) {"),
        ("dne", "node B {", "define node T { states = (x); }; define node U (T) { }; node B (U, T) {"),
        ("xml", TEXTS["xml"], TEXTS["xml"].replace("DEFINITION", "PROBABILITY")),
    ],
)
def test_dialects(tmp_path, extension, old, new):
    assert_same_tables(load_text(tmp_path, extension, edited(extension, old, new)), SMALL)


@pytest.mark.parametrize(
    ("extension", "old", "new", "message"),
    [
        ("bif", "0.85, 0.15;\n}", "0.85, 0.1", "line 7: .*truncated"),
        ("bif", "probability ( B ) { table 0.9, 0.1; }", "", "line 3: Variable 'B' has no table"),
        ("bif", "  (a1, b1) 0.45, 0.55;\n", "", r"line 8: .*'C' is missing the row \(A=a1, B=b1\)"),
        ("bif", "(a1, b1)", "(a1, b0)", r"line 12: .*\(a1, b0\) twice"),
        ("bif", "(a1, b1)", "(a1, B1)", "line 12: Unknown state 'B1' of 'B'. Did you mean 'b1'"),
        ("bif", "C | A, B", "C | A, b", "line 7: Unknown variable 'b'. Did you mean 'B'"),
        ("bif", "0.45, 0.55", "0.45, O.55", "line 12: .*'O.55', which is not a number"),
        ("bif", "0.45, 0.55", "0,45 0,55", "line 12: .*4 numbers"),
        ("bif", "0.45, 0.55", "-0.45, 1.45", "line 7: .*'C' has a negative entry.*A=a1, B=b1"),
        ("bif", "0.45, 0.55", "nan, 0.55", "line 7: .*'C' has a NaN entry"),
        ("bif", "0.45, 0.55", "0.45, 0.45", "line 7: .*'C' sums to 0.9"),
        ("bif", "( B ) { table 0.9, 0.1;", "( B | C ) { default 0.9, 0.1;", "line [67]: .*cycle: . -> . -> ."),
        ("bif", "[ 3 ]", "[ 999999999 ]", "line 2: .*declares 999999999 states but lists 3"),
        ("bif", "discrete [ 2 ] { b0, b1 }", "continuous", "line 3: 'B'.*continuous"),
        ("xml", "</NETWORK></BIF>", "", "line 10: .*truncated"),
        ("xml", "0.85 0.15", "0.85", "line 8: .*11 numbers here, but needs 12"),
        ("xml", '"nature"><NAME>B', '"decision"><NAME>B', "line 4: 'B'.*decision"),
        ("xml", "<BIF ", '<!DOCTYPE BIF [<!ENTITY big "x">]><BIF ', "line 2: XML entities"),
        ("net", "(5 6));\n}", "(5 6));", "line 11: .*truncated"),
        ("net", "(0.9 0.1)", "(0 0)", "line 6: .*'B' sums to 0"),
        ("net", "(0.9 0.1)", "(-9 -1)", "line 6: .*negative"),
        ("net", "data = (0.9 0.1);", "", "line 6: .*'B' has no data"),
        ("net", "node B", "continuous node B", "line 3: .*continuous"),
        ("net", "node B", "decision B", "line 3: .*decision"),
        ("net", "node B", "temporal node B", "line 3: .*dynamic"),
        ("xdsl", "</nodes>", '<noisyadder id="D"/></nodes>', "line 6: 'D'.*noisyadder"),
        ("xdsl", "A B<", "A b<", "line 5: Unknown variable 'b'"),
        ("dne", "node C", "nod C", "line 7: Expected `node NAME`"),
        ("dne", "kind = NATURE", "kind = UTILITY", "line 4: 'A' is a utility node"),
        ("dne", "discrete = TRUE", "discrete = FALSE", "line 4: .*continuous"),
        ("dne", "parents = (A, B);", "parents = (A, B); delays = ((0), (1));", "line 7: .*dynamic"),
        ("dne", "0.45, 0.55,\n           0.6, 0.4, 0.85, 0.15", "", "line 8: .*6 numbers here, but needs 12"),
        ("dne", "parents = (A, B);", "parents = (A, );", "line 7: 'C' .*fragments"),
        ("dne", "parents = (A, B);", "node In { kind = DISCONNECTED; }; parents = (A, In);", "line 7: 'C' .*fragments"),
        ("dne", "kind = NATURE", "kind = DISCONNECTED", "line 4: 'A' .*fragments"),
        ("dne", "node B {", "node B (T) {", "line 5: Node 'B' inherits from 'T', which is not defined"),
        ("dne", "0.45, 0.55", "@imposs, @imposs", r"line 7: The row \(A=a1, B=b1\) of 'C' .* can occur"),
        ("dne", "0.45, 0.55", "1, @imposs", "line 8: .*'@imposs', which is not a number"),
        ("dsl", "C { TYPE = CPT", "C { TYPE = LIST", "line 7: 'C'.*decision"),
        ("dsl", "C { TYPE = CPT", "C { TYPE = NOISY_AND", "line 7: 'C' is of the type NOISY_AND"),
        ("dsl", "0.85, 0.15", "0.85", "line 8: .*11 numbers here, but needs 12"),
        ("bif", C_ROWS, f"table {CHILD_FASTEST};", "line 7: .*'C' sums to .*only in another order"),
        ("xml", CHILD_FASTEST, CHILD_SLOWEST, "line 8: .*'C' sums to .*only in another order"),
        ("net", "(C | A B) {\n  data", f"(C | A B) {{ data = ({CHILD_SLOWEST}); x", "line 7: .*only in another order"),
        ("bif", "0.3, 0.7;\n  (a2, b0) 0.6,", "0.3, 0.7, 0.6;\n  (a2, b0)", "line 9: .*3 numbers here, but needs 2"),
        ("uai", "0.85 0.15", "0.85", "line 13: The file ends before table 2 is complete"),
        ("uai", "0.85 0.15", "0.85 0.15 1", "line 13: The file goes on"),
        ("uai", "0.9 0.1", "0.9 -0.1", "line 11: .*negative"),
        ("uai", "3 0 1 2", "3 0 3 2", "line 7: Unknown variable 3"),
        ("uai", "\n12\n", "\n1200000000000\n", "line 12: Table 2 declares 1,200,000,000,000 entries"),
        ("uai", "BAYES\n3", "BAYES\n3000000000", "line 13: The file ends"),
        ("uai", "1 1\n", "1 2\n", "line 7: Variable '2' has two tables"),
        ("uai", "BAYES", "ID", "line 1: .*decision"),
        ("fg", "2 2 3\n", "2 3 2\n", "line 20: Variable 1 has 3 states here, but 2 before"),
        ("fg", "2 0.2", "3 0.2", "line 9: Index 3"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, extension, old, new, message):
    with pytest.raises(rayjt.InputError, match=rf"model\.{extension}, {message}"):
        load_text(tmp_path, extension, edited(extension, old, new))


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(rayjt.InputError, match=r"absent.bif: .*No such file"):
        rayjt.load(tmp_path / "absent.bif")
    for extension, data, message in [
        ("bif", b" \n", "empty"),
        ("txt", TEXTS["bif"], r"End it with one of \.bif"),
        ("bif", TEXTS["bif"].encode("utf-16"), "not UTF-8"),
        ("bif", TEXTS["bif"].replace("a0", "é").encode("latin-1"), "line 2: .*not UTF-8"),
        ("bif.gz", gzip.compress(TEXTS["bif"].encode(), mtime=0)[:-9], "truncated"),
    ]:
        with pytest.raises(rayjt.InputError, match=message):
            load_text(tmp_path, extension, data)


def test_bytes_of_another_encoding_are_harmless_in_comments(tmp_path):
    assert_same_tables(load_text(tmp_path, "net", ("% København\n" + TEXTS["net"]).encode("latin-1")), SMALL)
    assert "é" in load_text(tmp_path, "xdsl", TEXTS["xdsl"].replace("a0", "é").encode("latin-1")).states["A"]


_BINARY = "".join(f"variable v{k} {{ type discrete [2] {{a, b}}; }}\n" for k in range(41))
_WIDE = f"{_BINARY}probability (v40 | {' '.join(f'v{k}' for k in range(40))})"


@pytest.mark.parametrize(
    ("extension", "text", "message"),
    [
        ("bif", _WIDE + "{ default 0.5 0.5; }", "may imply"),
        ("bif", _WIDE + f"{{ ({'* ' * 40}) 0.5 0.5; }}", "may imply"),
        ("bif", _WIDE + f"{{ ({'a ' * 40}) 0.5 0.5; }}", "missing the row"),
        ("uai", "MARKOV 1 1000000000 0", "1,000,000,000 states"),
        ("fg", "1 2 0 1 100000 100000 0", "may leave out"),
        ("dne", "bnet b { node A { numstates = 999999999; }; };", "may imply"),
    ],
    ids=range(6),
)
def test_a_declared_size_is_refused_before_it_is_allocated(tmp_path, extension, text, message):
    tracemalloc.start()
    try:
        with pytest.raises(rayjt.InputError, match=message):
            load_text(tmp_path, extension, text)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_gzip_bomb_and_an_overlong_file_are_refused(tmp_path):
    with pytest.raises(rayjt.InputError, match="expands over"):
        load_text(tmp_path, "uai.gz", gzip.compress(b" " * 10_000_000) * 7)
    with open(tmp_path / "sparse.uai", "wb") as file:
        file.truncate(source.MAX_BYTES + 1)
    with pytest.raises(rayjt.InputError, match="more than 1 GiB"):
        rayjt.load(tmp_path / "sparse.uai")


def test_uai_rows_are_not_renormalised(tmp_path):
    assert joint(load_text(tmp_path, "uai", edited("uai", "0.9 0.1", "0.9 0.6"))).sum() == pytest.approx(1.5)


def test_unquoted_interval_labels(tmp_path):
    model = load_text(tmp_path, "bif", TEXTS["bif"].replace("a0", "(0_5]").replace("b1", "[5_9)"))
    assert (model.states["A"][0], model.states["B"][1]) == ("(0_5]", "[5_9)")
    np.testing.assert_allclose(joint(model), joint(SMALL))


@pytest.mark.parametrize("rows", [C_ROWS, "".join(reversed(C_ROWS.splitlines(keepends=True)))])
def test_unquoted_labels_with_blanks_commas_and_semicolons(tmp_path, rows):
    text = TEXTS["bif"].replace(C_ROWS, rows).replace("A", "age (years)")
    for old, new in {"a0": "(0, 40]", "a1": "[40,65)", "a2": "over 65", "b0": "[0;1[", "b1": "< 5 or so"}.items():
        text = text.replace(old, new)
    model = load_text(tmp_path, "bif", text)
    assert (model.states["age (years)"], model.states["B"]) == (
        ("(0, 40]", "[40,65)", "over 65"),
        ("[0;1[", "< 5 or so"),
    )
    np.testing.assert_allclose(joint(model), joint(SMALL))


@pytest.mark.parametrize("layout", ["first fastest", "last fastest", "shuffled", "table"])
@pytest.mark.parametrize("separator", [", ", " "])
def test_a_table_longer_than_a_piece(tmp_path, layout, separator):
    random = np.random.default_rng(0)
    sizes = {"p": 11, "q": 12, "r": 20, "c": 13}
    table = random.dirichlet(np.ones(13), (11, 12, 20))
    table[-1, -1, -1] = [0.5, 0.5] + [0] * 11
    rows = sorted(np.ndindex(11, 12, 20), key=lambda row: row[::-1] if layout == "first fastest" else row)
    rows = random.permutation(rows).tolist() if layout == "shuffled" else rows
    body = "".join(f"({', '.join(map(str, r))}) {separator.join(map(repr, table[*r].tolist()))};\n" for r in rows)
    if layout == "table":
        body = f"table {separator.join(map(repr, np.moveaxis(table, -1, 0).ravel().tolist()))};"
    text = "".join(
        f"variable {v} {{ type discrete [{n}] {{{str(list(range(n)))[1:-1]}}}; }}\n" for v, n in sizes.items()
    )
    text += "".join(f"probability ({v}) {{ table 1{' 0' * (sizes[v] - 1)}; }}\n" for v in "pqr")
    text += f"probability (c | p, q, r) {{ {body.replace(f' 0.5{separator}', f' .5{separator}')} }}"
    np.testing.assert_allclose(load_text(tmp_path, "bif", text).factors[-1].table, table, rtol=1e-14)


@pytest.mark.parametrize(
    ("extension", "old", "new", "note"),
    [
        ("bif", "{ b0, b1 };", '{ b0, b1 }; property "observed b1" ;', "findings .* not applied: 'B'"),
        ("bif", "variable B {", "variable B { property observed b1;", "findings .* not applied: 'B'"),
        ("xml", "<NAME>B</NAME>", "<NAME>B</NAME><PROPERTY>observed b1</PROPERTY>", "findings .* not applied: 'B'"),
        ("dne", "probs = (0.9);", "probs = (0.9); evidence = b1;", "findings .* not applied: 'B'"),
        ("net", "(0.9 0.1)", "(9 1)", "'B' were taken as counts"),
        ("bif", "table 0.9, 0.1;", "table 0.909, 0.101;", "'B' sums to 1.01, and was rescaled"),
    ],
)
def test_notes_are_warnings(tmp_path, extension, old, new, note):
    with pytest.warns(rayjt.InputWarning, match=note) as caught:
        assert_same_tables(load_text(tmp_path, extension, edited(extension, old, new)), SMALL)
    assert len(caught) == 1


def test_uai_with_the_child_slowest_is_refused_unless_its_writer_shows(tmp_path):
    with pytest.raises(rayjt.InputError, match=r"table 2 .*only in another order"):
        load_text(tmp_path, "uai", edited("uai", CHILD_FASTEST, CHILD_SLOWEST))


def test_states_named_by_numbers(tmp_path):
    hugin = """node A { states = ("" ""); subtype = interval; state_values = (0 5 10); }
               node B { states = ("" ""); subtype = number; state_values = (1 3); }
               potential (A) { data = (.5 .5); } potential (B) { data = (.5 .5); }"""
    assert dict(load_text(tmp_path, "net", hugin).states) == {"A": ("0 - 5", "5 - 10"), "B": ("1", "3")}


def test_netica_function_tables(tmp_path):
    text = """bnet b {
      node A { numstates = 3; probs = (0.5, 0.3, 0.2); };
      node B { states = (no, yes); parents = (A); functable = (yes, #0, yes); };
      node C { discrete = FALSE; levels = (0, 10, INFINITY); parents = (A); functable = (10, 2.5, 99); };
      node D { discrete = TRUE; levels = (7, 4); parents = (A); functable = (4.0, 4, 7); };
    };"""
    model = load_text(tmp_path, "dne", text)
    assert model.states["C"] == ("0 to 10", "10 to INFINITY")
    assert [table.argmax(axis=1).tolist() for _, table in model.factors[1:]] == [[1, 0, 1], [1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ("0, 5, 5, 10", [0, 0, 1, 2, 2]),
        ("0, 0, 5, 10", [0, 1, 2, 2, 2]),
        ("0, 5, 10, 10", [0, 0, 1, 1, 2]),
        ("10, 5, 5, 0", [2, 2, 1, 0, 0]),
        ("10, 7, 5, 0", [2, 2, 1, 0, 0]),
    ],
)
def test_netica_levels_that_descend_or_are_equal(tmp_path, levels, expected):
    text = f"""bnet b {{
      node A {{ numstates = 5; probs = (1, 0, 0, 0, 0); }};
      node B {{ discrete = FALSE; levels = ({levels}); parents = (A); functable = (0, 2, 5, 7, 10); }};
    }};"""
    assert load_text(tmp_path, "dne", text).factors[1].table.argmax(axis=1).tolist() == expected


def test_netica_titles_and_impossible_rows(tmp_path):
    text = """bnet b {
      node A { statetitles = (, "b, c", ); probs = (0.5, 0.5, 0); };
      node B { levels = (2, 1); statetitles = ("1", "2"); parents = (A); functable = (1, 2, @imposs); };
    };"""
    model = load_text(tmp_path, "dne", text)
    assert model.states["A"] == ("0", "b, c", "2")
    np.testing.assert_array_equal(joint(model), [[0, 0.5], [0.5, 0], [0, 0]])


def test_dsl_truth_tables_and_noisy_max(tmp_path):
    gates = """node D { TYPE = TRUTHTABLE; PARENTS = (A, B);
                 DEFINITION = { NAMESTATES = (x, y); RESULTINGSTATES = (x, y, x, x, y, y); }; };
               node E { TYPE = NOISY_MAX; PARENTS = (B); DEFINITION = { NAMESTATES = (on, off);
                 STRENGTHS = (1, 0); PROBABILITIES = (0.8, 0.2, 0, 1, 0.5, 0.5); }; };"""
    *_, function, gate = load_text(tmp_path, "dsl", edited("dsl", "OBSERVATION_COST", f"{gates} COST")).factors
    assert function.table[..., 1].tolist() == [[0, 1], [0, 0], [1, 1]]
    np.testing.assert_allclose(gate.table, [[0.5, 0.5], [0.9, 0.1]])


@pytest.mark.parametrize("sizes", [(3, 2, 4), (3, 2, 4, 3, 2, 3)])
def test_noisy_max_equals_its_full_table(tmp_path, sizes):
    text, row = noisy_max(sizes, width=3)
    model = load_text(tmp_path, "xdsl", text)
    assert (len(model.factors[-1].gate.causes), len(model.states), model.is_normalised) == (
        len(sizes),
        len(sizes) + 1,
        True,
    )
    table = joint(model)
    expected = np.reshape([row(states) for states in itertools.product(*map(range, sizes))], table.shape)
    np.testing.assert_allclose(table / table.sum(axis=-1, keepdims=True), expected, atol=1e-14)


def test_noisy_max_of_many_parents_stays_small(tmp_path):
    text, row = noisy_max([2] * 100, width=2)
    model = load_text(tmp_path, "xdsl", text)
    assert len(model.arrays.values) < 1100
    with rayjt.Calibrator(model, ray="off") as calibrator:
        posterior = calibrator.calibrate({f"p{k}": f"s{k % 2}" for k in range(100)})
    assert list(posterior.marginals) == list(model.states)
    np.testing.assert_allclose(posterior.marginals["effect"], row([k % 2 for k in range(100)]), rtol=1e-9)


def test_loading_bif_imports_only_numpy(tmp_path):
    load_text(tmp_path, "bif", TEXTS["bif"])
    program = f"""
import sys, numpy, numpy.typing
before = set(sys.modules)
import rayjt
rayjt.load({str(tmp_path / "model.bif")!r})
print(*{{name.partition(".")[0] for name in set(sys.modules) - before}} - set(sys.stdlib_module_names))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["rayjt"]
