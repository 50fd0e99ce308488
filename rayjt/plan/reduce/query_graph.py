"""The factor graph that one query is answered on. It does not depend on which states were observed."""

from collections.abc import Mapping, Sequence

import numpy as np

from rayjt.forking import lazy
from rayjt.kernel.tables import Potentials
from rayjt.model.arrays import Arrays
from rayjt.model.lists import starts_of, take_lists
from rayjt.plan.outputs import Outputs, marginals_of
from rayjt.plan.reduce.factor_graph import FactorGraph

ALL_FACTORS = slice(None)


class QueryGraph:
    """The model's tables that are `kept`, and after them, in this order:

    1. a table of ones over each variable that is in no table;
    2. one over each wanted scope that lies in no table, since a belief is a table times its derivative;
    3. an anchor (see `Hypergraph`) for each variable that is `maximised` after the others are summed;
    4. the likelihood of each `weighted` variable.

    Variables keep the model's numbers. The first `visible` are the user's, and any others are hidden in gates.
    """

    def __init__(
        self,
        model: FactorGraph,
        visible: int,
        kept: np.ndarray | slice = ALL_FACTORS,
        scopes: Sequence[Sequence[int]] | None = None,
        maximised: Sequence[int] = (),
        weighted: Sequence[int] = (),
    ) -> None:
        self.kept, self.weighted = kept, weighted
        self.kept_count = model.factor_count if isinstance(kept, slice) else len(kept)
        added: list[Sequence[int]] = [[variable] for variable in (model.degrees == 0).nonzero()[0].tolist()]
        #: The leaves that a stored search knows of.
        self.model_leaves = self.kept_count + len(added)
        hosts = [self._host(model, scope, added) for scope in scopes or ()]
        self.first_unary = self.kept_count + len(added)
        self.first_weight = self.first_unary + len(maximised)
        self.factors = model.altered(kept, [*added, *([variable] for variable in (*maximised, *weighted))])
        self._added_start = starts_of(self.factors.table_sizes[self.kept_count :])
        self.added_entries = int(self._added_start[-1])
        self.sums_first = bool(maximised)
        self.anchors = np.zeros(self.factors.factor_count, bool)
        self.anchors[self.first_unary : self.first_weight] = True
        self.outputs = self._marginals(visible if not maximised else 0) if scopes is None else self._over(scopes, hosts)
        self.belief_count = int(self.outputs.base[-1])

    @lazy
    def table_start(self) -> np.ndarray:
        """Where each table starts when they lie end to end."""
        return starts_of(self.factors.table_sizes)

    def potentials(self, model: Potentials, weights: Mapping[int, np.ndarray]) -> Potentials:
        """The numbers of this graph's tables, from those of the model's."""
        if isinstance(self.kept, slice) and not self.added_entries:
            return model
        start = self._added_start
        ones = np.ones(start[self.first_weight - self.kept_count])
        return Potentials(np.concatenate([ones, *map(weights.__getitem__, self.weighted)]), start, model, self.kept)

    def tables(self, model: Arrays, weights: Mapping[int, np.ndarray]) -> Arrays:
        """The model under its likelihoods, with none of the tables that only mark what is asked."""
        graph, kept = self.factors, np.arange(model.factor_count)[self.kept]
        leaves = np.concatenate((np.arange(self.model_leaves), np.arange(self.first_weight, graph.factor_count)))
        ones = np.ones(self._added_start[self.model_leaves - self.kept_count])
        own = model.values if isinstance(self.kept, slice) else take_lists(model.table_start, model.values, kept)[1]
        values = np.concatenate([own, ones, *map(weights.__getitem__, self.weighted)])
        scopes = take_lists(graph.scope_start, graph.scopes, leaves)
        return Arrays(graph.cardinalities, *scopes, starts_of(graph.table_sizes[leaves]), values, {})

    def _host(self, model: FactorGraph, scope: Sequence[int], added: list[Sequence[int]]) -> int:
        """A leaf that has every variable of a scope, added if need be. One variable alone is at home anywhere."""
        if len(scope) < 2:
            return 0
        if isinstance(self.kept, slice):
            for factor in min(map(model.factors_of, scope), key=len).tolist():
                if set(model.scope(factor).tolist()).issuperset(scope):
                    return factor  # type: ignore[no-any-return]
        added.append(scope)
        return self.kept_count + len(added) - 1

    def _marginals(self, count: int) -> Outputs:
        variables = np.arange(count)
        return marginals_of(variables, self.factors.homes(variables), self.factors.state_start[: count + 1])

    def _over(self, scopes: Sequence[Sequence[int]], hosts: Sequence[int]) -> Outputs:
        graph, lengths = self.factors, np.array([len(scope) for scope in scopes], np.int64)
        start, leaves = starts_of(lengths), np.array(hosts, np.int64)
        variables = np.array([variable for scope in scopes for variable in scope], np.int64)
        leaves[lengths == 1] = graph.homes(variables[start[:-1][lengths == 1]])
        sizes = np.ones(len(scopes), np.int64)
        np.multiply.at(sizes, np.arange(len(scopes)).repeat(lengths), graph.cardinalities[variables])
        return Outputs(start, variables, leaves, starts_of(sizes))
