"""When an answer is good enough, and how a model's tolerance is shared among its parts.

The parts' gaps add. Their errors in total variation add in squares, like Hellinger distances.
"""

from libc.math cimport INFINITY, sqrt

from contract cimport DISTRIBUTION

cdef double FEASIBLE = 1e-11  # the relative misfit at which hard rows count as met
cdef double LEAST_ACCURACY = 1e-7, MOST_ACCURACY = 1e-6  # between which it follows tol
cdef double ALLOWANCE = 10  # a distribution is optimal within this many times the accuracy
# Shares of tol. They leave a little for the rounding of the reductions.
cdef double ONLY_PART = 0.99
cdef double LARGEST_PART = 0.49  # one of several
cdef double LESSER_PARTS = 0.24  # all together, and at γ = 0 as much again of their own values


cdef Tolerance whole_tolerance(const Settings* s) noexcept nogil:
    cdef double accuracy = min(max(s.tol, LEAST_ACCURACY), MOST_ACCURACY)
    return Tolerance(s.tol, s.threshold, accuracy if s.goal == DISTRIBUTION else 0, 1, 0, 0, True)


cdef Tolerance part_tolerance(const Settings* s, int k, int n_parts, double offset) noexcept nogil:
    """At γ = 0 no value is negative, so the parts still to come can only add to the offset."""
    cdef Tolerance t = whole_tolerance(s)
    t.offset = offset
    if k == n_parts - 1:
        t.share = ONLY_PART if n_parts == 1 else LARGEST_PART
    else:
        t.share, t.offset_final = LESSER_PARTS / (n_parts - 1), s.gamma == 0
        t.relative_share = LESSER_PARTS if s.gamma == 0 else 0
    return t


cdef bint feasible(const Certificate* known) noexcept nogil:
    return known.misfit <= FEASIBLE


cdef double proved_gap(const Certificate* known) noexcept nogil:
    cdef double gap = known.upper - known.lower
    return known.rounding if gap < known.rounding else gap


cdef double wanted_gap(const Tolerance* t, const Certificate* known) noexcept nogil:
    cdef double size = max(t.offset + known.lower, -t.offset - known.upper) if t.offset_final else 0
    return t.tol * (t.share * max(size, 1.0) + t.relative_share * max(known.lower, 0.0))


cdef bint value_proved(const Tolerance* t, const Certificate* known) noexcept nogil:
    """Bounds that cross by more than the tolerance show a fault, and prove nothing."""
    cdef double threshold = t.threshold - t.offset
    if threshold < INFINITY and known.lower > threshold:
        return True
    if not feasible(known):
        return False
    if threshold < INFINITY and known.upper + known.rounding <= threshold * t.share:
        return True
    return max(proved_gap(known), known.lower - known.upper) <= wanted_gap(t, known)


cdef double least_tau(const Tolerance* t) noexcept nogil:
    """What the barrier may add to the value, over the largest weight."""
    return t.tol * t.share / 100


cdef double wanted_error(const Tolerance* t) noexcept nogil:
    return ALLOWANCE * t.accuracy * sqrt(t.share)


cdef bint accurate(const Tolerance* t, const Certificate* known) noexcept nogil:
    return t.accuracy == 0 or known.error <= wanted_error(t)


cdef bint settled(const Tolerance* t, const Certificate* known) noexcept nogil:
    """Whether the value and, if it is wanted, the distribution are good enough."""
    return value_proved(t, known) and accurate(t, known)


cdef bint falls_short(
    const Settings* s, const Certificate* whole, const Certificate* part, int n_parts
) noexcept nogil:
    """Whether the model misses its tolerance, and the part has more than an equal share in that."""
    cdef Tolerance t = whole_tolerance(s)
    cdef bint unproved = not value_proved(&t, whole), inaccurate = not accurate(&t, whole)
    t.share = 1.0 / n_parts
    if unproved and (proved_gap(part) > t.tol * t.share or not feasible(part)):
        return True
    return inaccurate and not accurate(&t, part)
