"""Compiled code survives a bad cache, Ctrl-C and a fork."""

import errno
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rayjt.jit import cache
from rayjt.kernel import execute

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    def run_program(name):
        command = [sys.executable, "-B", "-m", "tests.jit.programs", name]
        done = subprocess.run(
            command, cwd=ROOT, env={**os.environ, "RAYJT_CACHE": str(tmp_path)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split(), done.stderr

    return run_program


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYJT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "cache_root", cache.cache_root.__wrapped__)
    return tmp_path


def test_garbled_machine_code_is_compiled_again_and_replaced(run, tmp_path):
    assert run("compute") == (["285", "compiled"], "")
    (entry,) = tmp_path.iterdir()
    stored = entry.read_bytes()
    entry.write_bytes(stored[:500] + bytes(1000) + stored[1500:])
    assert run("compute") == (["285", "compiled"], "")
    assert run("compute") == (["285", "loaded"], "")


def test_processes_compile_once_between_them_and_off_the_clock(tmp_path):
    command = [sys.executable, "-B", "-m", "tests.jit.programs", "compute_with_others"]
    options = {"cwd": ROOT, "env": {**os.environ, "RAYJT_CACHE": str(tmp_path)}, "text": True}
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor() as threads:
        said = sorted(out.split() for out, _ in threads.map(subprocess.Popen.communicate, processes))
    assert [words[:2] for words in said] == [["285", "compiled"], ["285", "loaded"]]
    assert all(float(share) < 0.5 for *_, share in said) and len(os.listdir(tmp_path)) == 1


def test_a_process_that_waits_for_another_to_compile_says_why(tmp_path):
    command = [sys.executable, "-B", "-m", "tests.jit.programs", "compute_after_another"]
    said = subprocess.check_output(command, cwd=ROOT, env={**os.environ, "RAYJT_CACHE": str(tmp_path)}, text=True)
    assert "Compiling for this machine" in said and "285" not in said


def test_any_damage_to_an_entry_makes_it_absent(folder):
    cache.write_entry("entry", b"machine code")
    cache.write_entry("other", b"other code")
    assert cache.read_entry("entry") == b"machine code"
    whole = (folder / "entry").read_bytes()
    cut = [whole[:length] for length in range(len(whole))]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*cut, *flipped, whole + b"\0", (folder / "other").read_bytes()]:
        (folder / "entry").write_bytes(damaged)
        assert cache.read_entry("entry") is None


def test_an_entry_that_cannot_be_read_or_replaced_is_passed_over(folder):
    (folder / "entry").mkdir()
    cache.write_entry("entry", b"machine code")
    assert cache.read_entry("entry") is None and os.listdir(folder) == ["entry"]


def test_with_no_folder_to_write_in_what_is_stored_is_still_read(folder, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache.write_entry("entry", b"machine code")
    for name in ("TemporaryFile", "mkdtemp"):
        monkeypatch.setattr(tempfile, name, no_room)
    assert cache.read_entry("entry") == b"machine code"


def test_a_full_disk_costs_only_a_note(run, tmp_path):
    words, notes = run("compute_on_a_full_disk")
    assert words == ["285", "compiled"] and "cannot be kept" in notes
    assert not os.listdir(tmp_path)


def test_ctrl_c_stops_the_call_and_breaks_nothing(run):
    assert run("interrupt_each_stage") == (["interrupted"] * 3 + ["285"], "")


def test_a_child_can_compile_whatever_another_thread_was_doing(run):
    assert run("fork_at_each_stage")[0] == ["0", "0"]


@pytest.mark.parametrize(
    ("edited", "matters"),
    [("kernel/semiring.py", True), ("kernel/lowering.py", True), ("jit/__init__.py", True), ("cli/plan.py", False)],
)
def test_an_edit_to_anything_that_the_code_is_made_from_makes_it_stale(edited, matters, monkeypatch):
    digest, read_bytes = cache.source_digest.__wrapped__, Path.read_bytes
    before = digest(execute.__name__)
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"#" * path.match(f"rayjt/{edited}"))
    assert (digest(execute.__name__) != before) == matters
