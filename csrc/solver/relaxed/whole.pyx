"""Both bounds at a small γ, by walks around the whole tree, with momentum.

At walk k the temperature is about 1/k², and so is the gap. The beliefs are a distribution, whose
score is the upper bound. A few last walks, each at half the temperature, spoil it, but remove most
of what the temperature costs the lower bound.

A walk's *lag* is its gain, over the temperature and then over that in typical weights, for each
variable. It is steady while the costs keep up with the cooling.
"""

from cpython.time cimport monotonic
from libc.math cimport fabs, sqrt

from contract cimport INFEASIBLE, OUT_OF_TIME, RUNNING, SOLVED, STALLED
from pdgfast._core.bracket cimport Budget
from pdgfast._core.relaxation cimport Relaxation, relax
from pdgfast._core.walk cimport walk

cdef double HEAT = 3, FIRST_AGE = 4  # the temperature is HEAT / age², in typical weights
cdef double FRICTION = 5  # the momentum at walk k is k / (k + FRICTION)
cdef double FASTEST = 5  # temperatures: the most that it moves a cost, or unlikely states run away
# The pace of the age aims at this lag. It changes slowly, so as not to upset the momentum.
cdef double LAG = 0.03, MOST_PACE = 1.5, AGILITY = 0.05
# A larger lag may be an oscillation, which shorter steps damp.
cdef double UNSTEADY = 0.04, SHORTER = 0.9, LEAST_DAMPING = 0.4
cdef double HOPELESS = 1  # a lag at which other methods are faster
cdef double LAST_DAMPING = 0.8
cdef double CLOSE = 1e-3  # a relative gap from which the exact engine may do better
cdef enum:
    FIRST_WALKS = 8  # before the lag is judged, and the first score; the next after twice as many
    LAST_WALKS = 6
    ENOUGH_WALKS = 400  # if the exact engine follows
    MOST_WALKS = 20000


cdef double take_walk(Bracket s, Relaxation f, double* x, double damping) except? -1:
    """Returns the lag."""
    cdef double gain = walk(f, x, damping)
    s.sweeps += 1
    s.late(s.end)  # raises if it was interrupted
    return gain * s.energy.scale / (f.temperature * s.energy.scopes.n_variables)


cdef int take_bounds(Bracket s, Relaxation f, const double* x) except -1:
    cdef double score
    with nogil:
        f.value(x)
        score = f.score()
    s.raise_lower(f, x)
    s.known.upper = min(score + f.rounding, s.known.upper)
    return 0


cdef bint is_close(Bracket s) noexcept:
    cdef double lower = s.task.tolerance.offset + s.known.lower
    cdef double upper = s.task.tolerance.offset + s.known.upper
    lower = max(lower, 0) if s.energy.gamma == 0 else lower
    return upper - lower < CLOSE * max(fabs(upper), s.energy.scale)


cdef void coast(Relaxation f, double* x, double* last, double momentum) noexcept:
    cdef double move, longest = FASTEST * f.temperature
    cdef Py_ssize_t i
    for i in range(f.ties_at):
        move, last[i] = momentum * (x[i] - last[i]), x[i]
        x[i] += min(max(move, -longest), longest)


cdef Stop cool(Bracket s, Relaxation f, double* x, bint alone) except *:
    """It leaves room in the budget for the last walks."""
    cdef double* last = <double*>f.arena.take(f.n, sizeof(double))
    cdef double gamma = s.energy.gamma, scale = s.energy.scale, start = monotonic()
    cdef double age = FIRST_AGE, pace = 1, damping = 1, spare = LAST_WALKS + 2, lag, seconds
    cdef int k, due = FIRST_WALKS
    for k in range(MOST_WALKS if alone else ENOUGH_WALKS):
        if k == due:
            due *= 2
            take_bounds(s, f, x)
            if s.closed() or not alone and is_close(s):
                break
        f.temperature = max(HEAT * scale / (age * age), gamma)
        coast(f, x, last, min(k / (k + FRICTION), 1 - sqrt(gamma / scale)))
        lag = take_walk(s, f, x, damping)
        if k >= FIRST_WALKS and not lag < HOPELESS:
            return RUNNING
        if k >= FIRST_WALKS and lag > UNSTEADY:
            damping = max(SHORTER * damping, LEAST_DAMPING)
        pace += AGILITY * (sqrt(LAG / max(lag, LAG / MOST_PACE**2)) - pace)
        age += pace * sqrt(damping)
        seconds = (monotonic() - start) / (k + 1)
        if s.over(Budget(s.end.time - spare * seconds, s.end.sweeps - spare)):
            return OUT_OF_TIME
    return STALLED


cdef Stop bracket_whole(Bracket s, Regions whole, bint alone) except *:
    """RUNNING if it gives up. Unless it is `alone`, it leaves time that would gain little here."""
    cdef Relaxation f = relax(s.energy, whole, s.task.monitor, s.task.settings.n_threads, True)
    cdef bint possible = f.prune()
    cdef int _
    s.late(s.end)
    if not possible:
        return INFEASIBLE
    f.unfold()
    f.lay_out()
    cdef double* x = <double*>f.arena.take(f.n, sizeof(double))
    f.start(x)
    cdef Stop stop = cool(s, f, x, alone)
    take_bounds(s, f, x)
    for _ in range(LAST_WALKS):
        if stop == RUNNING or f.temperature == s.energy.gamma or s.over(s.end):
            break
        f.temperature = max(f.temperature / 2, s.energy.gamma)
        take_walk(s, f, x, LAST_DAMPING)
    s.raise_lower(f, x)
    return SOLVED if s.closed() else stop
