"""Raises the lower bound: on the smallest regions, and then on as large ones as the budget allows.

A small γ is reached by halving the temperature whenever the value is nearly at its top.
"""

from cpython.time cimport monotonic
from libc.math cimport INFINITY, fabs

from pdgfast._core.above cimport glance_at
from pdgfast._core.bracket cimport Budget
from pdgfast._core.families cimport LEAST_NETWORK, network_of
from pdgfast._core.relaxation cimport Relaxation, relax
from pdgfast._core.splitter cimport sweep_work

# In typical weights.
cdef double FIRST_TEMPERATURE = 0.125, EARLY_TEMPERATURE = 0.01, LEAST_TEMPERATURE = 1e-6
# Cooling ends at this share of the bound for each variable, which is about what it still costs.
cdef double ROUGH = 3e-2, FINE = 1e-4
cdef double NEARLY_GAMMA = 8  # but it goes on to a γ that is within this factor
# The ascent's promise, for each variable and unit of temperature, that is small enough:
cdef double TO_COOL = 3e-4, TO_GROW = 3e-4, TO_END = 1e-5, TO_RENEW = 1e-3, TO_SETTLE = 1e-9
cdef double TANGENT_GAIN = 0.3  # and it must fall to this share, or new tangents lead astray
cdef double TRIAL_SHARE = 0.3  # of the bound's budget, for regions that may not be the last
cdef double TIMING_SHARE = 0.1  # if they hand on nothing but the time of a sweep
cdef double GROWTH = 40, LEAST_GROWTH = 2.5  # of a sweep's work, from some regions to the next
cdef double FEW_SWEEPS = 24  # for large regions at γ, and three times that if there are rows in x
cdef double LARGE_SPEED = 1e9  # work in a second beyond the cache; cooling cut short gains nothing
cdef double MOST_SWEEPS = 2000  # at one temperature
cdef double LOOSE = 1e-4  # a tolerance that samples may meet
cdef double BOUND_EVERY = 25  # sweeps
cdef enum:
    TANGENT_STEPS = 100  # at most, before the tangents are renewed
    MOST_TANGENTS = 40


cdef int refresh(Bracket s, Ascent a, bint forget) except -1:
    with nogil:
        a.refresh(forget)
    s.sweeps += 1
    return 0


cdef bint step(Bracket s, Ascent a) noexcept:
    """False if the ascent has stalled."""
    cdef bint moved
    s.sweeps -= a.sweeps
    with nogil:
        moved = a.step()
    s.sweeps += a.sweeps
    return moved


cdef bint climb(Bracket s, Ascent a, Budget budget, double promise) except -1:
    """At one temperature, until the ascent promises no more. False if the budget ends first."""
    cdef double next_bound = s.sweeps + BOUND_EVERY, most = s.sweeps + MOST_SWEEPS
    cdef double start = monotonic()
    cdef bint cut_short = False
    promise *= a.f.temperature * s.energy.scopes.n_variables
    while a.promise > promise and s.sweeps < most:
        cut_short = s.over(budget)
        if cut_short or not step(s, a):
            break
        if s.sweeps >= next_bound:
            s.raise_lower(a.f, a.x)
            next_bound = s.sweeps + BOUND_EVERY
    s.raise_lower(a.f, a.x)
    if a.cooled and a.f.temperature > s.energy.gamma and not cut_short:
        s.raise_lower(a.f, a.ahead(max(a.f.temperature / 2, s.energy.gamma)))
    a.seconds += monotonic() - start
    return not cut_short


cdef bint cool(
    Bracket s, Ascent a, Budget budget, double precision, double promise, double least
) except -1:
    """Climb at lower and lower temperatures, down to `least`. False if the budget ends first."""
    cdef double gamma = s.energy.gamma, coldest
    while climb(s, a, budget, promise if a.f.temperature == gamma else TO_COOL):
        coldest = precision * fabs(s.known.lower) / s.energy.scopes.n_variables
        coldest = max(coldest, least * s.energy.scale)
        if a.f.temperature == gamma or NEARLY_GAMMA * gamma < a.f.temperature < coldest:
            return True
        if s.known.lower == INFINITY or s.over(budget):
            break
        a.cool(max(a.f.temperature / 2, gamma))
        refresh(s, a, True)
    return False


cdef Ascent begin(Bracket s, Regions regions):
    """An ascent from the best point so far, or None if the regions show no world to be possible."""
    cdef Relaxation f = relax(s.energy, regions, s.task.monitor, s.task.settings.n_threads, True)
    cdef bint possible = f.prune()
    s.late(s.end)
    if not possible:
        return None
    f.lay_out()
    f.temperature = FIRST_TEMPERATURE * s.energy.scale if s.cold else s.energy.gamma
    cdef Ascent a = Ascent(f)
    refresh(s, a, True)
    return a


cdef double bound_exactly(Bracket s, Regions whole) except? -1:
    """Without rows in x and without ties, the bound is the value. Returns that, rounded up."""
    cdef Relaxation f = relax(s.energy, whole, s.task.monitor, s.task.settings.n_threads, False)
    f.lay_out()
    cdef double* x = <double*>f.arena.take(f.n, sizeof(double))
    with nogil:
        s.known.lower = f.bound(x)
    s.late(s.end)
    s.sweeps += 1
    return s.known.lower + 2 * f.rounding


cdef int score_early(Bracket s, Ascent a, Splitter splitter, Found found) except -1:
    refresh(s, a, False)  # as the bound has changed the tables
    network = network_of(a.f, max(a.f.regions.entries, LEAST_NETWORK), splitter.stated)
    glance_at(s, found, network)
    return refresh(s, a, False)


cdef Ascent bound_below(Bracket s, Splitter splitter, list first, double share, Found found):
    """The last ascent, or None if the part is infeasible. Takes the one in `first`, to free it.

    Unless `found` is None, it is shown networks on the way: a spare one before the temperature is
    low, or those whose scores may meet a loose tolerance.
    """
    cdef Ascent a = first.pop()
    cdef Regions regions
    cdef double work, needed, speed, affordable, trial
    cdef bint last = False, done
    cdef bint loose = s.task.tolerance.tol >= LOOSE and not s.distribution
    if found is not None and s.cold:
        cool(s, a, s.share(TRIAL_SHARE * share), 0, TO_GROW, EARLY_TEMPERATURE)
        score_early(s, a, splitter, found)
    while a.f.regions.n_ties and not last:
        work = sweep_work(a.f.regions, a.f.n_free)
        trial = TRIAL_SHARE if s.cold or a.f.n_free else TIMING_SHARE
        done = cool(s, a, s.share(trial * share), ROUGH, TO_GROW, LEAST_TEMPERATURE)
        if found is not None and loose and not s.cold:
            score_early(s, a, splitter, found)
        if s.known.lower == INFINITY or s.cold and not done or s.over(s.end):
            break
        needed = max(a.sweeps, FEW_SWEEPS) if s.cold else FEW_SWEEPS * (3 if a.f.n_free else 1)
        speed = work * a.sweeps / max(a.seconds, 1e-9)
        speed = min(speed, LARGE_SPEED) if s.cold else speed
        affordable = (s.share(share).time - monotonic()) * speed / needed
        last = not GROWTH * LEAST_GROWTH * work < affordable < INFINITY
        regions = splitter.choose(a.f.regions, affordable if last else GROWTH * work, a.f.n_free)
        if regions is a.f.regions or s.late(s.end) or (
            regions.n_ties >= a.f.regions.n_ties
            and sweep_work(regions, a.f.n_free) < LEAST_GROWTH * work
        ):
            break
        refresh(s, a, False)
        a.f.remember_folded()
        a = None
        a = begin(s, regions)
        if a is None:
            return None
    cool(s, a, s.share(share), FINE, TO_END if a.f.regions.n_ties else 0, LEAST_TEMPERATURE)
    return None if s.known.lower == INFINITY else a


cdef int settle_beliefs(Bracket s, Ascent a, double share) except -1:
    """Move from the beliefs of the bound to better estimates of the minimiser's."""
    cdef bint limit = s.energy.gamma == 0
    cdef double unit = a.f.temperature * s.energy.scopes.n_variables, goal
    cdef Budget budget = s.share(share), longest = s.share(1.5 * share)  # for the last tangents
    cdef int turn, _
    refresh(s, a, False)  # as the bound has changed the tables
    for turn in range(MOST_TANGENTS if limit or a.f.regions.n_ties else 0):
        if s.over(budget):
            break
        a.f.take_tangents(limit)
        refresh(s, a, turn == 0)
        if a.promise <= TO_SETTLE * unit:
            break
        goal = min(TANGENT_GAIN * a.promise, TO_RENEW * unit)
        for _ in range(TANGENT_STEPS):
            if not step(s, a) or a.promise <= goal or s.over(longest):
                break
    return 0
