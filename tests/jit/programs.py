"""Small programs that the tests run, each in a process of its own: `python -m tests.jit.programs NAME`."""

import logging
import os
import resource
import signal
import sys
import threading
import time

from rayjt import jit


@jit.helper
def square(x):
    return x * x


@jit.entry
def sum_of_squares(count):
    total = 0
    for x in range(count):
        total += square(x)
    return total


def compute():
    print(sum_of_squares(10), "loaded" if jit._dispatcher(sum_of_squares.__wrapped__).stats.cache_hits else "compiled")


def compute_with_others():
    """Starts once its standard input is closed, and tells what share of the time its clock of work counted."""
    import numba  # noqa: F401

    print(flush=True)
    sys.stdin.read()
    started, work_started = time.perf_counter(), jit.work_clock()
    compute()
    print((jit.work_clock() - work_started) / (time.perf_counter() - started))


def compute_after_another():
    """Finds the turn to compile taken, and ends there."""
    import fcntl

    def flock(*_):
        if tries.pop():
            raise BlockingIOError
        sys.exit()

    tries, fcntl.flock = [False, True], flock
    logging.basicConfig(level=logging.INFO, stream=sys.stdout)
    compute()


def compute_on_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    logging.basicConfig(level=logging.INFO)
    compute()


def interrupt_each_stage():
    """Ctrl-C comes as Numba is imported, as it loads its implementations, and as it compiles."""
    stages = ["numba.core.dispatcher", "numba.np.linalg"]

    class Interrupter:
        def find_spec(self, name, *_):
            if name in stages:
                stages.remove(name)
                signal.raise_signal(signal.SIGINT)

    def call():
        try:
            print(sum_of_squares(10))
        except KeyboardInterrupt:
            print("interrupted")

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.meta_path.insert(0, Interrupter())
    call()
    call()
    threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
    call()
    call()
    assert not stages and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def fork_at_each_stage():
    """Another thread is importing Numba, and then compiling, at the moment of the fork."""

    def fork_once(is_under_way, argument):
        thread = threading.Thread(target=sum_of_squares, args=(argument,))
        thread.start()
        while thread.is_alive() and not is_under_way():
            time.sleep(0.001)
        if not os.fork():
            signal.alarm(60)
            print(sum_of_squares(True), flush=True)
            os._exit(0)
        thread.join()
        assert os.wait()[1] == 0

    fork_once(jit.is_loaded, 10)
    import numpy as np

    fork_once(lambda: jit._dispatcher(sum_of_squares.__wrapped__).is_compiling, np.int8(10))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
