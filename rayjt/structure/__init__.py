"""Learning the graph from data: graph laws, scores, moves, chains and diagnostics."""
