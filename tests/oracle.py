"""Random models, and answers by enumeration that share no code with the engine."""

import numpy as np

import rayjt


def random_model(seed, variables=9, zeros=0.15, most_states=4, spread=1.0):
    """A Markov network, or for odd seeds a Bayesian one. `spread` scales the logarithms of the entries."""
    random = np.random.default_rng(seed)
    states = {f"v{n}": int(random.integers(1 if n % 7 == 6 else 2, most_states + 1)) for n in range(variables)}
    names, witness = list(states), {v: random.integers(count) for v, count in states.items()}

    def table(scope):
        shape = [states[v] for v in scope]
        entries = np.array(np.exp(-spread * random.exponential(size=shape)) * (random.random(shape) >= zeros))
        entries[tuple(witness[v] for v in scope)] += np.exp(-spread)
        return entries

    def some(pool, most):
        return random.permutation(pool)[: random.integers(most + 1)].tolist()

    if seed % 2 == 0:
        scopes = [some(names[:-1], 4) for _ in range(int(1.5 * variables))]
        return rayjt.Model.markov(states, [(scope, 3 * table(scope)) for scope in scopes])
    tables = {}
    for number, child in enumerate(names):
        parents = some(names[:number], 4)
        entries = table([*parents, child])
        entries[..., 0] += entries.sum(axis=-1) == 0
        tables[child] = parents, entries / entries.sum(axis=-1, keepdims=True)
    return rayjt.Model.bayesian(states, tables)


def gated_model(seed, spread=1.0):
    """A Bayesian network with noisy-max gates, some small enough for a table and one that needs a chain."""
    random = np.random.default_rng([seed, 2])
    states = {f"v{n}": int(random.integers(2, 4)) if n % 4 == 3 else 2 for n in range(13)}
    names, tables = list(states), {}

    def rows(*shape):
        entries = np.exp(-spread * random.exponential(size=shape)) * (random.random(shape) > 0.1)
        entries[..., -1] += entries.sum(axis=-1) == 0
        return entries / entries.sum(axis=-1, keepdims=True)

    for number, child in enumerate(names):
        parents = random.permutation(names[:number])[
            : 10 if number in (11, 12 - seed % 2) else random.integers(4)
        ].tolist()
        if len(parents) > 3 or random.random() < 0.3:
            causes = [rows(states[parent], states[child]) for parent in parents]
            table = rayjt.NoisyMax(causes, rows(states[child]), last_wins=random.random() < 0.5)
        else:
            table = rows(*(states[v] for v in (*parents, child)))
        tables[child] = parents, table
    return rayjt.Model.bayesian(states, tables)


def log_table(factor):
    """A gate's comes from the definition: every combination of proposals, and the most severe of them."""
    gate = factor.gate
    with np.errstate(divide="ignore"):
        if gate is None:
            return np.log(factor.table)
        logs, winner = np.log(gate.leak), max if gate.last_wins else min
        for cause in gate.causes:
            grown = np.full((*logs.shape[:-1], *cause.shape), -np.inf)
            for so_far, proposed in np.ndindex(len(gate.leak), len(gate.leak)):
                target = grown[..., winner(so_far, proposed)]
                np.logaddexp(target, logs[..., so_far, None] + np.log(cause[:, proposed]), out=target)
            logs = grown
    return logs


def random_evidence(model, seed, soft=True):
    random, evidence = np.random.default_rng([seed, 1]), {}
    for variable, states in model.states.items():
        chance = random.random()
        if chance < 0.2:
            evidence[variable] = states[random.integers(len(states))]
        elif chance < 0.3 and soft:
            evidence[variable] = {state: 2 * random.random() for state in states if random.random() < 0.85}
    return evidence


class Enumeration:
    """The whole joint table, in logarithms."""

    def __init__(self, model, evidence=None):
        self.names, shape = list(model.states), [len(states) for states in model.states.values()]
        factors = list(model.factors)
        for variable, given in (evidence or {}).items():
            weights = {given: 1.0} if isinstance(given, str) else given
            factors.append(rayjt.Factor((variable,), np.array([weights.get(s, 0.0) for s in model.states[variable]])))
        logs = np.zeros(shape)
        for factor in factors:
            axes = [self.names.index(variable) for variable in factor.variables]
            aligned = log_table(factor).transpose(np.argsort(axes))
            logs += aligned.reshape([size if axis in axes else 1 for axis, size in enumerate(shape)])
        self.logs = logs
        self.is_possible = self.logs.max() > -np.inf
        if self.is_possible:
            weights = np.exp(self.logs - self.logs.max())
            self.log_evidence = self.logs.max() + np.log(weights.sum())
            self.posterior = weights / weights.sum()

    def joint(self, *variables):
        return np.einsum(self.posterior, range(self.posterior.ndim), [self.names.index(v) for v in variables])

    def log_marginal(self, variables):
        """ln P(variables, evidence), with an axis for each."""
        logs = np.moveaxis(self.logs, [self.names.index(v) for v in variables], range(len(variables)))
        return np.logaddexp.reduce(logs.reshape(*logs.shape[: len(variables)], -1), axis=-1)

    def check(self, posterior):
        np.testing.assert_allclose(posterior.log_evidence, self.log_evidence, rtol=1e-11, atol=1e-11)
        for variable, marginal in posterior.marginals.items():
            np.testing.assert_allclose(marginal, self.joint(variable), rtol=1e-9, atol=1e-205)


def possible_cases(seeds, make=random_model, **shape):
    """A model, some evidence of non-zero probability and its enumeration, for each seed."""
    for seed in seeds:
        model = make(seed, **shape)
        for attempt in range(100):
            evidence = random_evidence(model, 100 * seed + attempt)
            truth = Enumeration(model, evidence)
            if truth.is_possible:
                yield model, evidence, truth
                break


def check_queries(calibrator, evidence, truth, draws=20_000):
    """Every query but a whole calibration, against an enumeration."""
    model = calibrator.model
    names = list(model.states)
    some = [names[-1], *names[: len(names) - 1 : 3]][:4]
    np.testing.assert_allclose(calibrator.joint(some, evidence), truth.joint(*some), rtol=1e-9, atol=1e-205)
    truth.check(calibrator.calibrate(evidence, query=names[1:3]))
    counts = calibrator.expected_counts(evidence)
    assert [count.variables for count in counts] == [factor.variables for factor in model.factors]
    for variables, table in counts:
        np.testing.assert_allclose(table, truth.joint(*variables), rtol=1e-9, atol=1e-205)
    for query in (None, some, names[: len(names) // 2 + 1], names[:1]):
        explanation, logs = calibrator.mpe(evidence, query), truth.log_marginal(query or names)
        assert list(explanation.assignment) == (query or names)
        entry = tuple(model.states[variable].index(state) for variable, state in explanation.assignment.items())
        np.testing.assert_allclose([explanation.log_probability, logs[entry]], logs.max(), rtol=1e-11, atol=1e-11)
    codes = calibrator.sample(draws, evidence, seed=1).codes
    assert truth.logs[tuple(codes)].min() > -np.inf
    for variables in (some, names[1:4] or names):
        expected = draws * truth.joint(*variables)
        counts = np.zeros(expected.shape)
        np.add.at(counts, tuple(codes[[names.index(variable) for variable in variables]]), 1)
        assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + 4)


def check_top(calibrator, evidence, truth, query=None, top=6):
    """The K best explanations: distinct, each with its own logarithm, and those the K highest."""
    model, names = calibrator.model, query or truth.names
    best, logs = calibrator.mpe(evidence, query, top=top), truth.log_marginal(names)
    found = [best, *best.others]
    entries = [tuple(model.states[v].index(each.assignment[v]) for v in names) for each in found]
    assert best.optimal and len(set(entries)) == len(entries)
    highest = np.sort(logs[logs > -np.inf])[::-1][:top]
    for given in ([each.log_probability for each in found], [logs[entry] for entry in entries]):
        np.testing.assert_allclose(given, highest, rtol=1e-11, atol=1e-9)
