"""Send rayjt's source to the nodes of a cluster that lack this very version of it."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rayjt.model.errors import Error

PACKAGE = Path(__file__).parents[1]
_SECONDS_TO_INSPECT = 120


def inspector() -> Callable[[list[str] | None], tuple[str, list[str]]]:
    """A function that gives the digest of the rayjt that a process would import, and the libraries it lacks.

    It is nested, and imports for itself, so that it travels by value and runs where there is no rayjt.
    """

    def inspect(search_path: list[str] | None) -> tuple[str, list[str]]:
        import hashlib
        import pathlib
        from importlib.machinery import PathFinder
        from importlib.util import find_spec

        digest = hashlib.sha256()
        package = find_spec("rayjt") if search_path is None else PathFinder.find_spec("rayjt", search_path)
        if package and package.origin:
            for source in sorted(pathlib.Path(package.origin).parent.rglob("*")):
                if source.is_file() and "__pycache__" not in source.parts:
                    digest.update(source.read_bytes())
        return digest.hexdigest(), [
            name for name in ("numpy", "numba", "scipy", "threadpoolctl") if not find_spec(name)
        ]

    return inspect


def runtime_env_for(placements: list[Any]) -> dict[str, Any]:
    """What work needs on the nodes that these scheduling strategies name: nothing, or rayjt."""
    if _all_have_this_rayjt(placements, {}):
        return {}
    runtime_env = {"py_modules": [_upload()]}
    if not _all_have_this_rayjt(placements, runtime_env):
        raise Error(
            "The Ray cluster's workers import another version of rayjt than this process does, from the folder that "
            "the program runs in. Run it from another folder."
        )
    return runtime_env


def _all_have_this_rayjt(placements: list[Any], runtime_env: dict[str, Any]) -> bool:
    """Nodes that are lost meanwhile do not count."""
    import ray

    task = ray.remote(num_cpus=0, runtime_env=runtime_env)(inspector())
    asked = [task.options(scheduling_strategy=placement).remote(None) for placement in placements]
    answered, _ = ray.wait(asked, num_returns=len(asked), timeout=_SECONDS_TO_INSPECT)
    futures = [reference.future() for reference in answered]
    answers = [future.result() for future in futures if future.exception() is None]
    if not answers:
        cause = futures[0].exception() if futures else f"no worker started in {_SECONDS_TO_INSPECT} s."
        raise Error(f"The Ray cluster could not run a task: {cause}")
    if missing := sorted({name for _, names in answers for name in names}):
        raise Error(f"Some nodes of the Ray cluster lack {', '.join(missing)}. Install rayjt on every node.")
    own_digest, _ = inspector()(None)
    return all(digest == own_digest for digest, _ in answers)


def _upload() -> str:
    from ray._private.runtime_env import packaging

    # Not by .gitignore: a virtual environment ignores all that it holds.
    selection: dict[str, Any] = {"include_gitignore": False, "excludes": ["__pycache__"]}
    uri = packaging.get_uri_for_directory(str(PACKAGE), **selection)
    with tempfile.TemporaryDirectory() as scratch:
        packaging.upload_package_if_needed(uri, scratch, str(PACKAGE), include_parent_dir=True, **selection)
    # Ray drops a package that no job or actor names after ten minutes; tasks may need it for much longer.
    packaging.pin_runtime_env_uri(uri, expiration_s=7 * 24 * 3600)
    return uri
