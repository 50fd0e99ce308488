"""The in-process backend: hosts on threads, which the compiled kernels leave free to run together."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any

from rayjt import jit
from rayjt.plan.divide.tasks import Task
from rayjt.runtime.host import Host
from rayjt.runtime.job import Part
from rayjt.runtime.scheduler import WAIT_SECONDS, Done, Lost
from rayjt.runtime.shard import Message, joined


class ThreadBackend:
    name = "in-process"
    room_for_copies = 0.0

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "rayjt")
        self._hosts: list[Host] = []
        self._parts: Sequence[Part] = ()
        self._running: set[Future[Done]] = set()
        self._shares: dict[int, float] = {}

    def begin(self, nodes: Sequence[int], parts: Sequence[Part]) -> None:
        self._hosts = self._hosts[: len(nodes)] + [Host() for _ in nodes[len(self._hosts) :]]
        self._parts = parts

    def grow(self, most: int) -> range:
        return range(0)

    def start(self, actor: int, task: Task, inputs: list[list[Any]]) -> None:
        self._shares[actor] = 0.0
        self._running.add(self._threads.submit(self._run, self._parts, actor, task, inputs))

    def wait(self) -> list[Done | Lost]:
        done, self._running = wait(self._running, WAIT_SECONDS, FIRST_COMPLETED)
        return [future.result() for future in done]

    def share_done(self, actor: int) -> float:
        return self._shares[actor]

    def is_free(self, actor: int) -> bool:
        return True

    def fetch(self, handle: Message) -> Message:
        return handle

    def hold(self, message: Message) -> Message:
        return message

    def gone(self, handles: Iterable[Message]) -> list[Message]:
        return []

    def end(self) -> None:
        self._parts = ()
        running, self._running = self._running, set()
        if running:
            for host in self._hosts:
                host.abandon()
            self._hosts = []
            wait([future for future in running if not future.cancel()])

    def close(self) -> None:
        self._threads.shutdown()
        self._hosts = []

    def _run(self, parts: Sequence[Part], actor: int, task: Task, inputs: list[list[Any]]) -> Done:
        def tick(share: float) -> None:
            if self._parts is not parts:
                raise CancelledError
            self._shares[actor] = share

        started = jit.work_clock()
        partial, messages = self._hosts[actor].run(parts[task.subtree], task, joined(inputs), tick)
        return Done(actor, partial, messages, jit.work_clock() - started, "local", os.getpid())
