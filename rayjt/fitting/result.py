"""What a fit gives."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayjt.fitting.parameters import FITTED, Parameters
from rayjt.fitting.reading import Dataset
from rayjt.fitting.runs import Run
from rayjt.model.network import Model
from rayjt.report.text import counted

#: A row of a table is as good as unseen with less than this share of an average case.
_UNSEEN = 1e-3


class Fit:
    """The best of a fit's runs.

    `log_likelihood` is that of all the cases under `model`, without the prior. `history` has the objective, which
    includes the prior, at the start and after each of the `iterations`.
    """

    def __init__(self, parameters: Parameters, data: Dataset, runs: Sequence[Run], method: str, prior: float) -> None:
        best = max(runs, key=lambda run: run.history[-1])
        self.model: Model = parameters.model_with(best.values)
        self.log_likelihood, self.history = best.log_likelihood, best.history
        self.iterations, self.converged = best.iterations, best.converged
        self.method, self.prior, self.rows, self.weight = method, prior, data.rows, data.weight
        self._runs = [{"climb": list(run.history[1:]), "converged": run.converged} for run in runs]
        self._missing = dict.fromkeys(self.model.states, 1.0) | dict(zip(data.variables, data.gaps / data.weight))
        self._roles = parameters.roles
        # For each row of each table: how many numbers it leaves free, and the cases that it was fitted to.
        self._first_rows = np.searchsorted(parameters.row_start, self.model.arrays.table_start).tolist()
        self._freedom = np.maximum(np.add.reduceat(parameters.free, parameters.row_start, dtype=np.int64) - 1, 0)
        self._cases = np.add.reduceat(best.counts, parameters.row_start)

    @property
    def bic(self) -> float | None:
        """For a Bayesian network, `k ln(cases) - 2 log_likelihood` with k free parameters. Lower is better."""
        free = int(self._freedom.sum())
        return free * math.log(self.weight) - 2 * self.log_likelihood if self.model.directed else None

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, as plain values. Each of `runs` has its objective after each iteration.

        >>> import pyarrow
        >>> fit({"a": []}, pyarrow.table({"a": ["x", "y", None]})).to_dict()["missing"]
        {'a': 0.3333333333333333}
        """
        names = "log_likelihood", "iterations", "converged", "method", "prior", "rows", "weight", "bic"
        tables = [self._table(number, scope) for number, scope in enumerate(self.model.to_dict()["scopes"])]
        directed, missing = self.model.directed, {variable: float(share) for variable, share in self._missing.items()}
        details = {"directed": directed, "missing": missing, "tables": tables, "runs": self._runs}
        return {name: getattr(self, name) for name in names} | details

    def _table(self, number: int, scope: list[str]) -> dict[str, Any]:
        rows = slice(*self._first_rows[number : number + 2])
        cases = self._cases[rows][self._freedom[rows] > 0] if self._roles[number] == FITTED else np.empty(0)
        unseen = int(np.count_nonzero(cases < _UNSEEN * self.weight / self.rows))
        fewest = float(cases.min()) if len(cases) else None
        return {"variables": scope, "role": self._roles[number], "rows": len(cases), "unseen": unseen, "fewest": fewest}

    def _repr_html_(self) -> str:
        from rayjt.report.notebook import fit_html

        return fit_html(self.to_dict())

    def __repr__(self) -> str:
        mark = "" if self.converged else ", NOT CONVERGED"
        return f"<Fit by {self.method} to {counted(self.rows, 'row')}: log-likelihood {self.log_likelihood:.8g}{mark}>"
