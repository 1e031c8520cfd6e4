# Coordinate ascent on a relaxation without ties, folds or hard rows, by a walk around its tree.
#
# With marginals b at the temperature T, the best log conditionals u for one term alone are
#
#     u(t|s) + T / (weight + T) · (log b(t|s) - u(t|s)),      normalised.
#
# The walk keeps b current by multiplying each change into the node that it is at, so every term
# answers to those before it, and a rare row moves as far as a common one.

from pdgfast._core.relaxation cimport Relaxation


cdef double walk(Relaxation f, double* x, double damping) except? -1
