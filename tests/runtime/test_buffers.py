"""The memory of a host's messages."""

import psutil
import pytest

from rayjt.runtime.buffers import Buffers, mapped

ENTRIES = 2**17


def address(array):
    return array.ctypes.data


def test_a_dropped_buffer_is_used_again_but_not_while_a_view_of_it_lives():
    buffers = Buffers()
    buffers.limit(8 * 4 * ENTRIES)
    view = buffers.take(ENTRIES)[:10]
    first = address(view)
    assert address(other := buffers.take(ENTRIES)) != first and address(other) % 64 == 0
    del view
    assert address(buffers.take(ENTRIES)) == first


def test_what_is_dropped_beyond_the_limit_goes_back_to_the_system():
    buffers, process = Buffers(), psutil.Process()
    buffers.limit(8e6)
    before, held = process.memory_info().rss, []
    for size in range(1, 20):
        held.append(buffers.take(size * ENTRIES))
        held[-1][:] = 1.0
    del held[:-1]
    assert process.memory_info().rss - before < held[0].nbytes + 16e6


def test_too_much_is_a_memory_error():
    with pytest.raises(MemoryError):
        mapped(2**58)
