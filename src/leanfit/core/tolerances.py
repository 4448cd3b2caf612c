"""The numerical thresholds that are part of the product's definitions."""

# A column depends on others when its centred residual norm is under this share of its own.
DEPENDENT = 1e-9

# A residual norm under this share is only rounding. It is well short of DEPENDENT, so that a search
# which relies on a dependency never writes off a column that some fit would use.
EXACTLY_DEPENDENT = DEPENDENT / 100

# A generous bound on the relative rounding of one term in a sum of products.
SUM_ROUNDING = 1e-15

# The same for a whole sum of squares, and so the least difference of two that means anything.
SQUARES_ROUNDING = 1e-12

# A fit is perfect when its deviance is at most this share of the null model's.
PERFECT = 1e-20

# Deviances that differ by less than this share are tied.
TIED = 1e-11

# A bound within this share of a deviance proves it, as the two come from different arithmetic.
PROVEN = 1e-9

# Penalised objectives that differ by this share of the null model's cannot be told apart.
LOSS_ROUNDING = 1e-13

# Up to this condition number, results from a scaled Gram matrix keep ten digits.
SAFE_CONDITION = 1e6

# Stands in for zero under a logarithm or a division. Its reciprocal is still finite.
TINY = 1e-300

# IRLS ends when a step promises less deviance than this, per unit of a row's weight. That last
# step squares the error of an ordinary fit, and separated rows are under SEPARATED by then.
CONVERGED = 1e-9

# A response at the edge of its range is separated once its unit deviance is below this.
SEPARATED = 2e-7

# The share of a converged deviance that rounding may have added or taken away.
DEVIANCE_ERROR = 1e-10

# A Gram matrix cannot tell a column that keeps under this share of its square from an aliased one.
WEAK_PIVOT = 1e-9

# A row's least working weight. With less, rounding in the gradient would steer a Newton step.
LEAST_CURVATURE = 1e-16

# A row whose leverage is within this of 1 fixes a coefficient alone, and PRESS is 0 / 0 there.
LEVERAGE = 1e-7

# Costs may exceed a budget by this share, as 0.1 + 0.2 exceeds 0.3.
WITHIN_BUDGET = 1e-12

# Under signs, a larger model lengthens the path only if it fits better by this share. The bounds of
# all that add a term of the wrong sign tend to the best fit, and must be able to pass the mark.
BETTER_FIT = 1e-6
