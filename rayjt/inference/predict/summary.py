"""What the user should know about the rows that were scored.

A warning issued on a worker would reach nobody, so each chunk returns its summary, and the caller's thread warns once.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rayjt.inference.predict.outcomes import Validation
from rayjt.model.errors import warn_about_input
from rayjt.report.text import counted, listed


@dataclass
class Summary:
    """How many rows were scored, how many deserve a note, and how well the known `outcomes` were predicted."""

    rows: int = 0
    impossible: int = 0
    unobserved: int = 0
    #: Cells that were read as not observed: words such as NA by word, and unknown labels by column.
    missing_words: Counter[str] = field(default_factory=Counter)
    unknown_labels: Counter[str] = field(default_factory=Counter)
    outcomes: dict[str, Validation] = field(default_factory=dict)

    def add(self, other: "Summary") -> None:
        self.rows += other.rows
        self.impossible += other.impossible
        self.unobserved += other.unobserved
        self.missing_words += other.missing_words
        self.unknown_labels += other.unknown_labels
        for variable, validation in other.outcomes.items():
            self.outcomes.setdefault(variable, Validation(validation.states)).add(validation)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `rayjt predict --metrics` writes them."""
        outcomes = {variable: validation.to_dict() for variable, validation in self.outcomes.items()}
        cells = {"missing_words": dict(self.missing_words), "unknown_labels": dict(self.unknown_labels)}
        return vars(self) | cells | {"outcomes": outcomes}

    def warn(self) -> None:
        of_all = f"of {self.rows:,} rows"
        if self.missing_words:
            words = listed([repr(word) for word, _ in self.missing_words.most_common()])
            cells = counted(self.missing_words.total(), "cell")
            warn_about_input(f"Read as not observed, since no state has the name: {words}, in {cells}.")
        if self.unknown_labels:
            columns = listed([f"{count:,} in {column!r}" for column, count in self.unknown_labels.most_common()], 200)
            cells = counted(self.unknown_labels.total(), "cell")
            warn_about_input(f"Unknown labels, read as not observed: {cells} ({columns}).")
        if self.impossible:
            warn_about_input(f"Impossible under the model, so given no probabilities: {self.impossible:,} {of_all}.")
        if self.unobserved:
            warn_about_input(f"Nothing observed, so given the prior probabilities: {self.unobserved:,} {of_all}.")
