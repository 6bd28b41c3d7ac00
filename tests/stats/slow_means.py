"""The permutation test of a mean, by listing every way to give out the labels."""

from fractions import Fraction
from itertools import combinations, product


def permutation_p(conditions):
    """Twice the tail on the side of the change, for `(before, after)` lists of values."""
    observed, draws = 0, []
    for before, after in conditions:
        values = [Fraction(x) for x in (*before, *after)]
        centred = [x - sum(values) / len(values) for x in values]
        observed += sum(centred[len(before) :])
        draws.append([sum(chosen) for chosen in combinations(centred, len(after))])
    reached = [sum(draw) * observed >= observed**2 for draw in product(*draws)]
    return min(2 * sum(reached) / len(reached), 1)
