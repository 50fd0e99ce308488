"""Where the corpus of real inputs is, and how its answers are read."""

import gzip
import json
import os
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("RAYJT_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason=f"no corpus at {CORPUS}; set RAYJT_CORPUS")


def reference(model_path):
    """The recorded answers for a model file, or None if it has none."""
    stem = str(model_path).removesuffix(".gz")
    for suffix, opener in ((".ref.json", open), (".ref.json.gz", gzip.open)):
        if os.path.exists(stem + suffix):
            with opener(stem + suffix, "rb") as file:
                return json.load(file)
    return None
