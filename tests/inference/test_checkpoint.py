"""Jobs that are interrupted or killed, and go on from their checkpoints."""

import contextlib
import errno
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rayjt
from rayjt import Calibrator
from rayjt.cli import main
from rayjt.formats.store import write_record
from rayjt.plan import costs, saved_plan, short_tasks
from rayjt.plan.divide import slicing
from rayjt.plan.search import saved_rounds, search
from rayjt.runtime import forests, saved_pass
from rayjt.runtime.host import Host
from tests.inference.test_division import random_division  # noqa: F401
from tests.oracle import possible_cases
from tests.plan.test_reductions import shared_causes

STRIP = ["example:grid-11x120", "--memory", "1MB"]
#: A command that saves at every chance, and sends itself a signal once a share of its work is done.
DOOMED = """
import contextlib, os, sys
from rayjt.cli import calibrate, main
from rayjt.runtime import saved_pass

def progress(stage, done, total):
    if stage in ("collect", "distribute") and done > float(sys.argv[2]) * total:
        os.kill(os.getpid(), int(sys.argv[1]))

saved_pass.SAVING_SHARE, saved_pass.SECONDS_BETWEEN_SAVES = 1e6, 0
calibrate.progress_bar = lambda: contextlib.nullcontext(progress)
sys.exit(main(sys.argv[3:]))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.checkpoint"


@pytest.fixture
def saving_always(monkeypatch):
    monkeypatch.setattr(saved_pass, "SAVING_SHARE", 1e6)
    monkeypatch.setattr(saved_pass, "SECONDS_BETWEEN_SAVES", 0)


@pytest.fixture
def tasks(monkeypatch):
    """Counts the tasks that are `done` in this process, and interrupts the job once `left` more have been."""
    run = Host.run

    def counted(*arguments):
        if counted.left <= 0:
            raise KeyboardInterrupt
        counted.left -= 1
        counted.done += 1
        return run(*arguments)

    counted.done, counted.left = 0, np.inf
    monkeypatch.setattr(Host, "run", counted)
    return counted


@pytest.fixture(scope="module")
def strip():
    model = rayjt.load(STRIP[0])
    return model, Calibrator(model, workers=1).calibrate()


def assert_same(log_evidence, marginals, expected):
    assert log_evidence == pytest.approx(expected.log_evidence, rel=1e-12)
    np.testing.assert_allclose(list(marginals), list(expected.marginals.values()), atol=1e-11)


def in_stages(ask, model, tasks, stage, workers=(2, 3, 1), **options):
    """Interrupt after every `stage` tasks, and go on with other workers."""
    for turn in range(200):
        tasks.left = stage
        with Calibrator(model, workers=workers[turn % len(workers)], ray="off", **options) as calibrator:
            try:
                return ask(calibrator), turn
            except KeyboardInterrupt:
                pass
            finally:
                tasks.left = np.inf
    pytest.fail("The job makes no headway.")


def test_a_calibration_killed_at_three_points_gives_the_unbroken_answer(strip, path, tmp_path, no_ray):
    """The Ray that a command starts has its head node in it, and dies with it."""
    command = ["calibrate", *STRIP, "--checkpoint", str(path), "-o", str(tmp_path / "out.json")]
    for number, share, status, place in (
        (signal.SIGKILL, 0.15, -signal.SIGKILL, ["--ray=off", "--workers=2"]),
        (signal.SIGKILL, 0.5, -signal.SIGKILL, ["--ray=local", "--workers=2"]),
        (signal.SIGTERM, 0.8, 143, ["--ray=off", "--workers=3"]),
    ):
        doomed = subprocess.run([sys.executable, "-c", DOOMED, str(number.value), str(share), *command, *place])
        assert doomed.returncode == status
    seen = []
    calibrator = Calibrator(strip[0], workers=1, memory="1MB", progress=lambda *state: seen.append(state))
    shutil.copy(path, tmp_path / "copy")
    calibrator.calibrate(checkpoint=tmp_path / "copy")
    assert 0.65 < min(done / total for _, done, total in seen) < 1

    assert main([*command, "--ray=off", "--workers=1"]) == 0
    answer = json.loads((tmp_path / "out.json").read_text())
    assert_same(answer["log_evidence"], (list(own.values()) for own in answer["marginals"].values()), strip[1])


@pytest.mark.parametrize("spread", [1, 300])
def test_any_division_goes_on_from_any_point(random_division, tasks, tmp_path, spread):  # noqa: F811
    """The wide spread is redone in logarithms."""
    turns = 0
    for seed, (model, evidence, truth) in enumerate(possible_cases(range(8), spread=spread)):
        query, files = model.variables[:3], [tmp_path / f"{seed}-{kind}" for kind in range(3)]
        posterior, turn = in_stages(lambda c: c.calibrate(evidence, checkpoint=files[0]), model, tasks, 4)  # noqa: B023
        truth.check(posterior)
        turns += turn
        for wanted, file in zip((None, query), files[1:]):
            best, _ = in_stages(lambda c: c.mpe(evidence, wanted, checkpoint=file), model, tasks, 4)  # noqa: B023
            logarithms = truth.log_marginal(wanted or model.variables)
            states = tuple(model.states[variable].index(state) for variable, state in best.assignment.items())
            assert [best.log_probability, logarithms[states]] == pytest.approx([logarithms.max()] * 2)
    assert turns > 8


def test_no_task_is_run_twice_and_a_finished_job_is_not_run_again(strip, tasks, path, tmp_path):
    options = {"workers": (1,), "memory": "1MB"}
    unbroken, _ = in_stages(lambda c: c.calibrate(checkpoint=tmp_path / "other"), strip[0], tasks, np.inf, **options)
    count, tasks.done = tasks.done, 0
    for _ in range(2):
        posterior, _ = in_stages(lambda c: c.calibrate(checkpoint=path), strip[0], tasks, count // 4, **options)
        # Fewer run if a saved message spares one that the plan would have computed again.
        assert 4 < tasks.done <= count and posterior.to_dict()["marginals"] == unbroken.to_dict()["marginals"]
    assert path.stat().st_size < 300_000
    few = strip[0].variables[5:7]
    posterior, _ = in_stages(lambda c: c.calibrate(query=few, checkpoint=path), strip[0], tasks, 0, **options)
    assert dict(posterior) == {variable: unbroken[variable] for variable in few}


def test_a_finished_list_of_explanations_is_not_made_again(tasks, path, monkeypatch):
    monkeypatch.setattr("rayjt.plan.costs.UNWATCHED_SECONDS", 0)
    model = rayjt.load("example:grid-6x20")
    expected = Calibrator(model).mpe(top=3).to_dict()
    for allowed in (np.inf, 0):
        assert in_stages(lambda c: c.mpe(top=3, checkpoint=path), model, tasks, allowed)[0].to_dict() == expected
    assert tasks.done


@pytest.mark.parametrize("name", ["example:grid-14x30", "example:grid-17"])
def test_one_long_program_is_divided_so_that_it_can_be_saved(name, tasks, path, monkeypatch):
    model = rayjt.load(name)
    monkeypatch.setattr("rayjt.plan.costs.UNWATCHED_SECONDS", 0)
    expected = Calibrator(model, workers=1, effort=0).calibrate()
    plan = expected._result.plan
    monkeypatch.setattr(costs, "SAVED_TASK_SECONDS", plan.seconds / 24)
    posterior, turns = in_stages(lambda c: c.calibrate(checkpoint=path), model, tasks, 3, workers=(1,), effort=0)
    assert_same(posterior.log_evidence, posterior.marginals.values(), expected)
    assert turns > 1 and max(task.seconds for task in posterior._result.plan.schedule.tasks) < plan.seconds / 6


def test_a_new_job_is_not_refused_for_the_memory_that_short_tasks_would_need(path, monkeypatch):
    model, fitted, refusals = rayjt.load("example:grid-11x40"), saved_plan.fitted, []

    def counted(*arguments):
        refusals.append(arguments)
        placed = fitted(*arguments)
        refusals.pop()
        return placed

    monkeypatch.setattr(saved_plan, "fitted", counted)
    monkeypatch.setattr(short_tasks, "_LEG_SHARES", (1e-6, 1e-6))
    ample = Calibrator(model, workers=1).calibrate()
    for memory in (350_000, 500_000):
        posterior = Calibrator(model, workers=1, memory=memory).calibrate(checkpoint=f"{path}{memory}")
        assert posterior._result.plan.schedule.peak_bytes <= memory
        assert_same(posterior.log_evidence, posterior.marginals.values(), ample)
    assert refusals


@pytest.mark.parametrize("module", [search, slicing])
def test_planning_goes_on_from_its_last_round_of_annealing(module, tmp_path, path, monkeypatch):
    model, anneal, rounds = rayjt.load("example:grid-15"), module.anneal, []

    def calibrated(checkpoint, most_rounds=np.inf):
        def counted(*arguments):
            if len(rounds) >= most_rounds:
                raise KeyboardInterrupt
            rounds.append(arguments)
            return anneal(*arguments)

        monkeypatch.setattr(module, "anneal", counted)
        return Calibrator(model, workers=1, memory="150kB", effort=1.5).calibrate(checkpoint=checkpoint)

    monkeypatch.setattr(saved_rounds, "_LEAST_SECONDS", 0)
    expected, unbroken = calibrated(tmp_path / "unbroken"), len(rounds)
    rounds.clear()
    with pytest.raises(KeyboardInterrupt):
        calibrated(path, most_rounds=1)
    posterior = calibrated(path)
    assert len(rounds) == unbroken > 1
    assert_same(posterior.log_evidence, posterior.marginals.values(), expected)
    assert b"round " not in path.read_bytes()


def test_a_forest_keeps_its_finished_trees(path, monkeypatch):
    model, run, trees = rayjt.load("example:diagnosis-60x200"), forests._run_member, []
    evidence = {f"finding{number}": "present" for number in range(5)}
    expected = Calibrator(model, workers=1).calibrate(evidence)

    def counted(*arguments):
        trees.append(arguments)
        if len(trees) == 3:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(forests, "_run_member", counted)
    with pytest.raises(KeyboardInterrupt):
        Calibrator(model, workers=1).calibrate(evidence, checkpoint=path)
    posterior = Calibrator(model, workers=2).calibrate(evidence, checkpoint=path)
    assert len(trees) == len(expected._result.plan.members) + 1
    assert_same(posterior.log_evidence, posterior.marginals.values(), expected)


def test_a_signed_tree_keeps_the_sums_of_its_slices(saving_always, path, monkeypatch):
    (model, evidence, expected), shares = shared_causes(15), []
    monkeypatch.setattr("rayjt.plan.costs.UNWATCHED_SECONDS", 1e-4)

    def progress(stage, done, total):
        if stage == "calibrate":
            shares.append(done / total)
            if shares[0] < 0.3 and shares[-1] > 0.6:  # Only a run from the start.
                raise KeyboardInterrupt

    calibrator = Calibrator(model, ray="off", memory="4MB", progress=progress)
    with pytest.raises(KeyboardInterrupt):
        calibrator.calibrate(evidence, checkpoint=path)
    shares.clear()
    posterior = calibrator.calibrate(evidence, checkpoint=path)
    assert "gates in signed form" in posterior.plan.reductions and shares[0] < 1
    np.testing.assert_allclose([posterior[f"d{d}"]["yes"] for d in range(40)], expected, rtol=1e-9)


@pytest.fixture
def half_done(strip, tasks, path, saving_always):
    """Goes on from a checkpoint that has been saved many times."""

    def resume(**options):
        with Calibrator(strip[0], **{"workers": 2, "ray": "off", "memory": "1MB"} | options) as calibrator:
            posterior = calibrator.calibrate(checkpoint=path)
        assert_same(posterior.log_evidence, posterior.marginals.values(), strip[1])

    tasks.left = 4
    with pytest.raises(KeyboardInterrupt):
        resume()
    tasks.left = np.inf
    return resume


def test_a_file_that_is_cut_short_or_damaged_serves_up_to_there(half_done, path, caplog):
    whole = path.read_bytes()
    for place in np.random.default_rng(0).integers(300, len(whole), 2).tolist():
        for content in (whole[:place], whole[:place] + bytes(100) + whole[place + 100 :]):
            path.write_bytes(content)
            half_done()
    assert "is damaged from byte" in caplog.text


def test_more_workers_than_its_memory_allows_are_left_idle_and_too_little_is_refused(half_done, path):
    before = path.read_bytes()
    with pytest.raises(rayjt.TooLarge, match="To go on from its checkpoint the job needs"):
        half_done(memory="100kB")
    assert path.read_bytes() == before
    half_done(workers=16)


def test_a_finished_checkpoint_answers_where_its_job_could_not_run(half_done):
    half_done()
    half_done(memory="100kB")
    half_done(workers=1, max_hours=1e-9)


def test_a_full_disk_does_not_end_the_job(half_done, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", full)
        half_done()
    assert caplog.text.count("No space left") == 1
    half_done()


def test_a_file_in_use_is_refused(half_done, path):
    def start_another(*_):
        with pytest.raises(rayjt.InputError, match="in use by another run"):
            half_done()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        half_done(progress=start_another)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["calibrate", "example:asia", "-e", "xray=no"], "differ in the evidence"),
        (["calibrate", "other.bif", "-e", "xray=yes"], "differ in the model"),
        (["mpe", "example:asia", "-e", "xray=yes"], "differ in the command"),
        (["calibrate", "example:asia", "-e", "xray=yes", "-o", "saved"], "saved"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(words, message, tmp_path, capsys):
    with contextlib.chdir(tmp_path):
        rayjt.save(rayjt.load("example:asia").with_tables({"smoke": [0.4, 0.6]}), "other.bif")
        assert main(["calibrate", "example:asia", "-e", "xray=yes", "--joint=tub,lung", "--checkpoint=saved"]) == 0
        before = Path("saved").read_bytes()
        assert main([*words, "--checkpoint=saved"]) == 2
        assert message in capsys.readouterr().err and Path("saved").read_bytes() == before


def whole_number_strip(width=7, length=24):
    """A grid whose numbers are the same on every machine."""
    pairs = [(n, n + step) for n in range(width * length) for step in (1, width) if step > 1 or (n + 1) % width]
    factors = [([str(a), str(b)], [[1 + a % 3, 2], [1 + b % 5, 3]]) for a, b in pairs if b < width * length]
    return rayjt.Model.markov(dict.fromkeys(map(str, range(width * length)), 2), factors)


def test_a_checkpoint_of_version_1_goes_on(tasks, path):
    """It was interrupted with two of its tasks left."""
    path.write_bytes(gzip.decompress(Path(__file__).with_name("strip_version_1.checkpoint.gz").read_bytes()))
    model = whole_number_strip()
    posterior = Calibrator(model, workers=1, ray="off", memory="1MB").calibrate(checkpoint=path)
    assert tasks.done == 2
    assert_same(posterior.log_evidence, posterior.marginals.values(), Calibrator(model).calibrate())


def test_any_other_file_is_refused_and_left_alone(path):
    calibrator = Calibrator(rayjt.load("example:asia"))
    for write, message in (
        (lambda: path.write_text("my notes"), "not a rayjt job checkpoint"),
        (lambda: write_record(path, "checkpoint", 1, {}), "holds a rayjt 'checkpoint'"),
        (lambda: write_record(path, "job checkpoint", 99, {}), "newer rayjt"),
    ):
        write()
        before = path.read_bytes()
        with pytest.raises(rayjt.InputError, match=message):
            calibrator.calibrate(checkpoint=path)
        assert path.read_bytes() == before
