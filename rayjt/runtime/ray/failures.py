"""Reading Ray's errors: was a worker lost, or did the work itself raise?"""

from rayjt.model.errors import Error
from rayjt.runtime.ray.connection import import_ray

errors = import_ray().exceptions


def cause_of(error: BaseException) -> BaseException:
    """What went wrong, without the wrapper in which Ray hands over a task's own exception."""
    cause = error.cause if isinstance(error, errors.RayTaskError) else error
    if isinstance(cause, ImportError):
        return Error(f"A node of the Ray cluster cannot run rayjt: {cause}. Install rayjt on every node.")
    return cause


def is_loss(cause: BaseException) -> bool:
    """Whether the work may well succeed if it is run again."""
    return isinstance(cause, errors.RayError)


def failure(cause: BaseException) -> Error:
    """The error to end a job with, for a cause that is no loss."""
    if isinstance(cause, Error):
        return cause
    return Error(f"A Ray worker failed: {type(cause).__name__}: {in_one_line(cause)}")


def in_one_line(cause: BaseException) -> str:
    return (str(cause).strip() or type(cause).__name__).splitlines()[0]
