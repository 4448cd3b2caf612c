"""Random rules on subsets, and their definitions, written apart from the package."""

import numpy as np

KINDS = ("signs", "all signs", "exclusive", "requires", "budget", "max_terms", "mixed")


def random_rules(kind, rng, names, lone):
    """Keywords for these terms, of which the `lone` have one column. They may contradict."""

    def some(among, count):
        return [str(name) for name in rng.permutation(among)[:count]]

    def signs(count):
        return {name: str(rng.choice(["+", "-"])) for name in some(lone, count)}

    a, b, c, d, *_ = some(names * 2 if len(names) < 4 else names, 4)
    chains = [{a: [b], c: [d]}, {a: [b], b: [c]}, {a: [b], b: [a], c: [a]}, {a: [b, c]}]
    costs = {name: float(rng.choice([0.1, 0.2, 0.5, 1.3])) for name in some(names, len(names) - 1)}
    rules = {
        "signs": {"signs": signs(rng.integers(1, 5))},
        "all signs": {"signs": signs(len(lone))},
        "exclusive": {"exclusive": [some(names, rng.integers(2, 4)) for _ in range(3)]},
        "requires": {"requires": chains[rng.integers(4)]},
        "budget": {"costs": costs, "budget": round(rng.uniform(0.2, 0.7) * sum(costs.values()), 1)},
        "max_terms": {"max_terms": int(rng.integers(2, len(names) + 1))},
    }
    if kind != "mixed":
        return rules[kind]
    return {key: value for name in some(list(rules), 3) for key, value in rules[name].items()}


def obeys(rules, model, coefficients):
    """`model` is a set of names, and `coefficients()` gives its ordinary fit by name."""
    cost = sum(rules.get("costs", {}).get(name, 0) for name in model)
    if cost > rules.get("budget", np.inf) + 1e-9 or len(model) > rules.get("max_terms", np.inf):
        return False
    if any(len(model & set(names)) > 1 for names in rules.get("exclusive", ())):
        return False
    if any(not model >= set(rules.get("requires", {}).get(name, ())) for name in model):
        return False
    signed = {name: sign for name, sign in rules.get("signs", {}).items() if name in model}
    coef = coefficients() if signed else {}
    return all(float(f"{sign}1") * coef.get(name, 0) >= 0 for name, sign in signed.items())


def independent(design):
    """The columns that do not depend on earlier ones."""
    unit, kept = design / np.maximum(np.linalg.norm(design, axis=0), 1e-300), []
    if np.linalg.matrix_rank(unit, tol=1e-10) == design.shape[1]:
        return list(range(design.shape[1]))
    for column in range(design.shape[1]):
        if np.linalg.matrix_rank(unit[:, [*kept, column]], tol=1e-10) > len(kept):
            kept.append(column)
    return kept


def least_squares_by_name(problem, terms):
    """The coefficient of each of these terms of a Problem; for a wide one, its last."""
    block, owner = problem.rows.block, problem.terms.owner
    columns = np.flatnonzero(np.isin(owner, terms))
    root = np.sqrt(block.weights_or_ones)
    design = np.column_stack([root, block.x[:, columns] * root[:, None]])[
        :, not problem.intercept :
    ]
    names = ["", *(problem.terms.names[term] for term in owner[columns])][not problem.intercept :]
    used = independent(design)
    coef = np.linalg.lstsq(design[:, used], block.target * root)[0]
    return {names[column]: value for column, value in zip(used, coef, strict=True)}
