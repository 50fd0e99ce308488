"""Engines, checkpoints, and the bookkeeping of samples."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import rayjt
from rayjt.formats.store import pack as packed
from rayjt.runtime.pool import Pool
from rayjt.structure.bits import pack
from rayjt.structure.chains import new_chains, run_rounds
from rayjt.structure.diagnostics import diagnose
from rayjt.structure.sampler import Visits
from rayjt.structure.tally import merged, tally_of
from tests.structure.whole_scores import chained_rows

ROWS = chained_rows(25, 12)
FIXED = {"seed": 3, "max_error": 0, "max_samples": 15_000}


def answer(result):
    summary = result.summary()
    run = {"seconds", "engine", "workers", "restarts"}
    summary["diagnostics"] = {name: value for name, value in summary["diagnostics"].items() if name not in run}
    return packed("answer", 1, summary)


@pytest.fixture(scope="module")
def expected():
    return answer(rayjt.learn(ROWS, ray="off", workers=1, **FIXED))


def test_the_seed_decides_the_result_whatever_the_threads(expected):
    assert answer(rayjt.learn(ROWS, ray="off", workers=3, **FIXED)) == expected
    assert answer(rayjt.learn(ROWS, ray="off", **FIXED | {"seed": 4})) != expected


def test_ray_gives_the_same_result_even_if_a_worker_dies(expected, local_ray, tmp_path):
    driver, marker = os.getpid(), tmp_path / "died"

    def potential_that_ends_one_worker(clique):
        if len(clique) == 4 and os.getpid() != driver and not marker.exists():
            marker.touch()
            os._exit(1)
        return 0.0

    law = {"potential": potential_that_ends_one_worker, "edge_prior": 2 / 11}
    result = rayjt.learn(ROWS, ray="local", workers=2, **law, **FIXED)
    assert result.diagnostics["engine"] == "ray" and result.diagnostics["restarts"] >= 1
    assert answer(result) == expected


def test_a_checkpoint_resumes_after_ctrl_c(expected, tmp_path):
    rounds = []

    def interrupt(*_):
        rounds.append(1)
        if len(rounds) == 21:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rayjt.learn(ROWS, ray="off", checkpoint=tmp_path / "run", progress=interrupt, **FIXED)
    for _ in range(2):
        resumed = rayjt.learn(ROWS, ray="off", checkpoint=tmp_path / "run", **FIXED | {"seed": None})
        assert answer(resumed) == expected


def test_a_checkpoint_resumes_after_a_kill(expected, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    script = "import numpy, rayjt, time; rayjt.learn(numpy.load('rows.npy'), ray='off', seed=3, checkpoint='run', "
    child = subprocess.Popen([sys.executable, "-c", script + "progress=lambda *_: time.sleep(60))"], cwd=tmp_path)
    while not (tmp_path / "run").exists() and child.poll() is None:
        time.sleep(0.05)
    psutil.Process(child.pid).send_signal(signal.SIGKILL)
    assert child.wait() == -signal.SIGKILL
    assert answer(rayjt.learn(ROWS, ray="off", checkpoint=tmp_path / "run", **FIXED)) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": ROWS[1:]}, "in the data"),
        ({"delta": 4}, r"delta \(3.0, not 4.0\)"),
        ({"seed": 1}, "seed"),
        ({"chains": 5}, "number of chains"),
        ({"forbid": [("x0", "x1")]}, "forbidden edges"),
        ({"potential": len}, "clique potential"),
    ],
)
def test_a_checkpoint_refuses_another_run_and_stays_as_it_was(tmp_path, change, cause):
    options = {"data": ROWS, "ray": "off", "seed": 0, "edge_prior": 0.3, "seconds": 0, "checkpoint": tmp_path / "run"}
    rayjt.learn(**options)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(rayjt.InputError, match=cause):
        rayjt.learn(**options | change)
    assert (tmp_path / "run").read_bytes() == before


def test_a_file_that_is_no_checkpoint_is_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(rayjt.InputError, match="not a rayjt checkpoint"):
        rayjt.learn(ROWS, ray="off", checkpoint=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_seed_that_no_checkpoint_could_hold_is_refused_before_the_run(tmp_path):
    with pytest.raises(rayjt.InputError, match="seed must be"):
        rayjt.learn(ROWS, ray="off", seed=2**64, checkpoint=tmp_path / "chains")


class Independent:
    """Independent random graphs, each edge with probability 0.3."""

    def start(self, seed):
        return {"rng": np.random.default_rng(seed)}

    def adapt(self, state, strides):
        pass

    def advance(self, state):
        upper = np.triu(state["rng"].random((3, 9, 9)) < 0.3, 1)
        return Visits(pack(upper | upper.transpose(0, 2, 1)), state["rng"].standard_normal(3))


def test_what_is_kept_stops_growing_and_errors_are_the_known_ones():
    sizes = {}
    with Pool("off", 1) as pool:
        for chains in run_rounds(Independent(), new_chains(0, 4), pool, lambda: np.inf):
            batches, strides = chains[0].batches, chains[0].strides
            sizes[strides] = len(packed("batches", 1, batches))
            if strides > 1:
                assert 1.5 * strides <= batches[0].first <= 2 * strides
                assert sum(batch.samples for batch in batches) == 3 * strides - batches[0].first
            if strides == 4096:
                break
    assert sizes[4096] < 1.1 * sizes[1024]
    assert len(set(np.diff([draw[0] for draw in merged(batches, 512).draws]))) == 1
    found, samples = diagnose([chain.batches for chain in chains]), 4 * 3 * 2048
    assert found.edges.mean == pytest.approx(0.3, abs=0.012)
    assert 0.9 < np.median(found.edges.error) / np.sqrt(0.21 / samples) < 1.3
    assert found.size.effective_samples[0] > samples / 4 and not found.doubts(0.01)


def test_a_tally_counts_edges_sizes_and_graphs():
    upper = np.zeros((5, 70, 70), bool)
    upper[:, 0, 69] = upper[:3, 63, 64] = upper[4, 1, 2] = True
    visits = Visits(pack(upper | upper.transpose(0, 2, 1)), np.array([1.0, 1, 1, 0, 2]))
    tally = merged([tally_of(Visits(*(part[:2] for part in visits)), 0), tally_of(Visits(*(p[2:] for p in visits)), 2)])
    assert dict(zip(tally.pairs.tolist(), tally.pair_counts)) == {69: 5, 72: 1, 63 * 70 + 64: 3}
    assert tally.size_counts.tolist() == [0, 1, 4]
    assert [visits for _, visits, _ in tally.top] == [3, 1, 1]
    assert (tally.best[0], tally.score_mean, tally.score_variance) == pytest.approx((2, 1, 0.4))
