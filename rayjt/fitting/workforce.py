"""The workers and the memory of one fit."""

from contextlib import ExitStack, closing

from rayjt.inference.options import Options
from rayjt.runtime.pool import Pool
from rayjt.runtime.ray.session import starting_no_ray
from rayjt.runtime.workers import Workers

#: Each of the two stores of cases may take this share of the budget, up to a size that a disk reads in no time beside
#: the arithmetic on it. The workers share the rest.
_STORE_SHARE, _MOST_STORE_BYTES = 1 / 8, 2**27


class Workforce:
    """All that it starts ends with `stack`."""

    def __init__(self, options: Options, stack: ExitStack) -> None:
        self.options, self._stack = options, stack
        self.progress = options.progress or (lambda stage, done, total: None)
        workers = stack.enter_context(closing(Workers(options.ray, options.workers, options.memory)))
        workers.connect()  # A Ray that the options ask for then outlasts each pool.
        self.memory = workers.machines.memory
        self.store_bytes = min(_STORE_SHARE * self.memory, _MOST_STORE_BYTES)
        self.worker_bytes = max(int((self.memory - 2 * self.store_bytes) / workers.machines.workers_per_node), 1)

    def pool(self, is_compiled: bool) -> Pool:
        """Threads serve compiled work as well as a local Ray would, in far less memory, so none starts unasked."""
        ray = starting_no_ray(self.options.ray) if is_compiled else self.options.ray
        return self._stack.enter_context(Pool(ray, self.options.workers))
