"""What `rayjt submit` and its runner on the cluster say to each other.

Ray logs a job's entrypoint and output and keeps both, so neither carries anything of the user's.

- The request and the inputs go up as the job's `py_modules`, which Ray unpacks. The runner moves them to a private
  folder, and the client then empties Ray's own copies.
- A signal is a second job, which makes a file of that name in the folder.
- The state and the results come down through the log endpoint, until they are fetched or expire. Ray's server has no
  other way to return anything but the job's own log, which is text and stays on the cluster for good.
"""

from dataclasses import dataclass, field

PREFIX = "rayjt-"
#: The one line that the runner writes to the log.
FINISHED = "The command has ended, and its files have been deleted."
STATE, REQUEST = "state", "request"
CANCEL, FETCHED = "cancel", "fetched"
STANDARD_OUTPUT = "standard-output"


@dataclass
class Request:
    """A command line whose files lie below its working folder. `parts` counts the packages of each input."""

    arguments: list[str]
    outputs: list[str]
    keep_hours: float
    parts: dict[str, int] = field(default_factory=dict)


@dataclass
class State:
    """How far a job is. Once it has an `exit_status`, `results` gives the size of each file to fetch."""

    #: The private folder on the cluster, once the inputs are in it.
    folder: str = ""
    progress: tuple[str, float, float] = ("starting", 0, 0)
    notes: str = ""
    exit_status: int | None = None
    results: dict[str, int] = field(default_factory=dict)
    expires: float | None = None

    def served_name(self, result: str) -> str:
        """A result goes by its number, since Ray logs the name of each file that it serves."""
        return f"result-{list(self.results).index(result)}"


def package(job: str, subject: str | int) -> str:
    """The name of the package with a job's request or a numbered part of its inputs, and of the one file in it."""
    return f"{job}-{subject}.zip"


def served_path(job: str, name: str) -> str:
    """Where a node serves one of a job's files."""
    return f"{job}/{name}"
