"""Atomic output and the store of records."""

import os
import threading

import numpy as np
import pytest

from rayjt import InputError
from rayjt.formats.atomic import replacing
from rayjt.formats.store import read_record, write_record


def test_a_record_reads_back(tmp_path):
    generator = np.random.default_rng(0).bit_generator.state
    array = np.arange(6, dtype=np.uint64).reshape(2, 3).T
    write_record(tmp_path / "r", "checkpoint", 2, {"array": array, "rng": generator, 3: np.float32(0.5)})
    record = read_record(tmp_path / "r", "checkpoint", 2)
    assert (record["rng"], record[3], record["array"].flags.writeable) == (generator, 0.5, True)
    np.testing.assert_array_equal(record["array"], array, strict=True)
    with pytest.raises(InputError, match="newer"):
        read_record(tmp_path / "r", "checkpoint", 1)
    with pytest.raises(InputError, match="not a model"):
        read_record(tmp_path / "r", "model", 2)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), (tmp_path / "out").read_text()) == (["out"], "old")


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (tmp_path / "private").touch(mode=0o600)
    (tmp_path / "link").symlink_to("private")
    with replacing(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "private").read_text() == "new"
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="one of the inputs"), replacing(tmp_path / "link", [tmp_path / "private"]):
        pass


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with replacing(pipe) as temporary:
        temporary.write_text("through")
    reader.join(30)
    assert received == ["through"] and pipe.is_fifo()
