"""The undirected graph of a model."""

from itertools import combinations

import networkx as nx

from rayjt.graph.checks import require_undirected
from rayjt.model.errors import InputError
from rayjt.model.network import Model


def moralise(network: Model | nx.Graph) -> nx.Graph:
    """Join the parents of each vertex and drop the directions. For a model, join the variables of each factor.

    A graph that is undirected already is copied.
    """
    moral = nx.Graph()
    if isinstance(network, Model):
        moral.add_nodes_from(network.variables)
        families = [factor.variables for factor in network.factors]
    elif isinstance(network, nx.DiGraph):
        _require_acyclic(network)
        moral.add_nodes_from(network.nodes(data=True))
        families = [(*network.predecessors(child), child) for child in network]
    else:
        require_undirected(network)
        return nx.Graph(network)
    for family in families:
        moral.add_edges_from(combinations(family, 2))
    return moral


def _require_acyclic(network: nx.DiGraph) -> None:
    if not nx.is_directed_acyclic_graph(network):
        cycle = [edge[0] for edge in nx.find_cycle(network)]
        raise InputError(f"The network has a cycle: {' -> '.join(map(str, [*cycle, cycle[0]][:20]))}.")
