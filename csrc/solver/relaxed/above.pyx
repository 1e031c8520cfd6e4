"""Lowers the upper bound: by a network's samples, and if a wide gap is left, by a population."""

cimport cython
from cpython.time cimport monotonic
from libc.math cimport INFINITY, fabs, log

from pdgfast._core.energy cimport Energy
from pdgfast._core.population cimport Population
from pdgfast._core.raking cimport rake
from pdgfast._core.refit cimport refitted
from pdgfast._core.bracket cimport Budget
from pdgfast._core.worlds cimport CHUNK, Worlds

cdef double BATCH_STATES = 1 << 21, BATCH_WORLDS = 4096  # at most, between two looks at the clock
cdef double BATCH_CHOICES = 1 << 23, BATCH_READS = 1 << 26  # the second also for a population
cdef double FIRST_ESTIMATE = 2048, MOST_SAMPLES = 1 << 22
cdef double UNTIMED_WORK = 1 << 27  # states read in one phase, if there is no time limit
cdef double FUTILE_SAMPLES = 1 << 14  # after which a network that has no estimate is given up
cdef double SMALL_GAIN = 0.04  # of the gap: twice the samples must narrow it by more
cdef double HASTY_GAIN = 0.25  # in its place, where a population would use the time better
# A population is tried if the gap is over this share of the bound, or at a large γ over γ times so
# much for each variable; or if this share of the samples is impossible.
cdef double NARROW = 0.05, MOSTLY = 0.75
cdef double MOST_WORLDS = 1 << 15, WORLD_BYTES = 52  # and 4 for each variable
cdef double RAKED_BYTES = 1 << 20  # that worlds may take in any memory, as a few meet no hard row
cdef double RAKING = 16  # times the work of a generation without it, roughly
cdef double SMOOTH_GAP = 0.5  # of a proved gap, to which an estimate must cut it to replace it
cdef double FIRST_STEP = 0.5  # on the weights, over the typical weight of a term
cdef double COLD_HEAT = 4, WARM_HEAT = 8  # the first noise, in temperatures
cdef double COOLING = 0.85  # the share of the generations over which it falls to one
# Shares of the time that is left.
cdef double NEARLY_ALL = 0.92, BEFORE_REFIT = 0.75, GLANCE_SHARE = 0.03
cdef enum:
    PIECE = 1 << 14  # reads for each world of a chunk, between two looks at the clock
    COLD_GENERATIONS = 12
    WARM_GENERATIONS = 40
    COLD_STEPS = 12  # on the weights, in each generation


@cython.final
cdef class Found:
    pass


cdef Py_ssize_t choices(Bracket s) noexcept:
    """The states of all variables, each of which is looked at to draw one world."""
    cdef Py_ssize_t v, total = 0
    for v in range(s.energy.scopes.n_variables):
        total += s.energy.scopes.cards[v]
    return total


cdef Py_ssize_t reads(Bracket s) noexcept:
    """For one world: of its states by terms, or its choices if they are more."""
    return max(s.energy.scopes.starts[s.energy.scopes.n_tables], choices(s))


cdef double most_worlds(Bracket s) noexcept:
    return UNTIMED_WORK / reads(s) if s.end.time == INFINITY else INFINITY


cdef bint is_narrow(Bracket s, double gap) noexcept:
    cdef Energy e = s.energy
    return gap < NARROW * (fabs(s.known.lower) if s.cold else e.gamma * e.scopes.n_variables)


cdef double room_for_worlds(Bracket s) noexcept:
    cdef double memory = max(s.memory / 2, RAKED_BYTES if s.raked else 0)
    return min(memory / (4 * s.energy.scopes.n_variables + WORLD_BYTES), BATCH_READS / reads(s))


cdef Estimate best_estimate(Bracket s, Worlds worlds) noexcept:
    """For the value at γ = 0 the worlds are the distribution, unless they are far too few."""
    cdef Estimate new = worlds.estimate(False), other
    cdef double share = 1, lower = s.known.lower
    if s.energy.gamma == 0 and not s.distribution and not s.fixed:
        new.score, new.margin, share = worlds.own_score(), 0, SMOOTH_GAP
    if worlds.smooth == NULL:
        return new
    other = worlds.estimate(True)
    if other.score + other.margin - lower < share * (new.score + new.margin - lower):
        return other
    return new


cdef Estimate sample(
    Bracket s, Families network, double most, double share, bint hasty=False
) except *:
    """Until more samples gain little. Those that are raked are one batch."""
    cdef double n = min(min(BATCH_STATES, s.memory / 16) / s.energy.scopes.n_variables, most)
    n = min(n, BATCH_WORLDS, BATCH_CHOICES / choices(s), BATCH_READS / reads(s))
    if s.raked and s.late(s.end):  # it is too late to weigh them
        return Estimate(INFINITY, 0, 0, 0)
    if s.raked:
        n, most = min(room_for_worlds(s), MOST_WORLDS), 0
    cdef Worlds worlds = Worlds(s.energy, network, n, s.task.settings.n_threads)
    if s.cold and not s.raked:
        worlds.count_smoothly()
    cdef Budget budget = s.share(share)
    cdef double due = FIRST_ESTIMATE, gap = INFINITY, last_gap, gain
    cdef Estimate new
    while True:
        with nogil:
            worlds.draw()
        s.late(s.end)
        with nogil:
            worlds.screen()
        if s.raked and not rake(s, worlds, budget):
            return Estimate(INFINITY, 0, 0, worlds.n_drawn)
        last = s.late(budget) or worlds.n_drawn >= min(most_worlds(s), most)
        if not last and worlds.n_drawn < due:
            continue
        new, due = best_estimate(s, worlds), 2 * worlds.n_drawn
        last_gap, gap = gap, new.score + new.margin - s.known.lower
        gain = HASTY_GAIN if hasty and not is_narrow(s, gap) else SMALL_GAIN
        if last or (gap >= (1 - gain) * last_gap if gap < INFINITY else due > FUTILE_SAMPLES):
            return new


cdef double leak(Bracket s, double impossible) noexcept:
    """What a network's impossible worlds count against it: a typical weight for each nat."""
    return -log(1 - min(impossible, 1 - 1 / MOST_SAMPLES)) * s.energy.scale


cdef int accept(Bracket s, Found found, Families network, Estimate new) except -1:
    """The value needs no network, so it keeps a lower score that another distribution had."""
    found.network, found.impossible = network, new.impossible
    if s.distribution or new.score + new.margin < s.known.upper:
        s.known.upper, found.margin = new.score + new.margin, new.margin
    return 0


cdef int glance_at(Bracket s, Found found, Families network) except -1:
    """Score an early network by a few samples, and at a small γ keep it as the spare."""
    found.glance = sample(s, network, FIRST_ESTIMATE, GLANCE_SHARE)
    found.spare = network if s.cold else None
    if not s.distribution:
        accept(s, found, None, found.glance)
    return 0


cdef bint spare_is_better(Bracket s, Found found) except -1:
    """Beyond doubt, by as many samples of the other, as fewer err further upwards."""
    cdef Estimate spare = found.glance, new = sample(s, found.network, spare.n, 1)
    return (spare.score + spare.margin + leak(s, spare.impossible)
            < new.score - new.margin + leak(s, new.impossible))


cdef double met(Bracket s, Worlds worlds, double score, Budget budget) except? -1:
    """The worlds' score once they meet the hard rows."""
    if not s.raked:
        return score
    return worlds.own_score() if rake(s, worlds, budget) else INFINITY


cdef double generation(
    Bracket s, Population p, double noise, double step, Budget budget
) except? -1:
    """Copy the worlds by weight, move them, and weigh them anew. Returns their least score."""
    cdef double score, new, least
    cdef Py_ssize_t chunk, piece, n = s.energy.scopes.n_variables
    cdef Py_ssize_t n_pieces = 1 + reads(s) // PIECE
    cdef int turn = 0, _
    with nogil:
        p.renew()
    for chunk in range(p.worlds.n_chunks):
        for piece in range(n_pieces):
            if not s.late(budget):
                with nogil:
                    p.improve(chunk, n * piece // n_pieces, n * (piece + 1) // n_pieces, noise)
    least = score = met(s, p.worlds, p.score(), budget)
    p.keep_weights()
    for _ in range(COLD_STEPS if s.cold else 1):
        if score == INFINITY or s.late(budget):
            break
        with nogil:
            new = p.reweigh(step, turn / (turn + 3.0))
        new = met(s, p.worlds, new, budget)
        step, turn = (step, turn + 1) if new < score else (step / 2, 0)
        if new < least or not s.cold:
            p.keep_weights()
        score, least = new, min(least, new)
    p.restore_weights()
    return least


cdef Population populate(Bracket s, Families network, double n):
    cdef Population p = Population(Worlds(s.energy, network, n, s.task.settings.n_threads))
    with nogil:
        p.worlds.draw()
    s.late(s.end)
    with nogil:
        p.score()
    return p


cdef Worlds evolve(Bracket s, Found found, double temperature, Budget budget):
    """Improve as many of the network's worlds as there is time for, with less and less noise.

    At a large γ the weights follow the fall in the noise (population annealing), so the worlds
    tend to samples of the minimiser. At a small one they descend on the score.
    """
    cdef int turn, turns = COLD_GENERATIONS if s.cold else WARM_GENERATIONS
    cdef double heat = COLD_HEAT if s.cold else WARM_HEAT, step = FIRST_STEP / s.energy.scale
    cdef double n = 2 * CHUNK, noise = heat * temperature, following, score
    cdef double most = min(room_for_worlds(s), most_worlds(s) / turns / (RAKING if s.raked else 1))
    cdef Population p = populate(s, found.network, n)
    cdef double start = monotonic()
    generation(s, p, noise, step if s.cold else 0, budget)
    n *= (budget.time - monotonic()) / max(monotonic() - start, 1e-9) / (turns + 1)
    if min(n, most) >= 3 * CHUNK:
        p = None
        p = populate(s, found.network, min(n, most, MOST_WORLDS))
    for turn in range(turns):
        following = temperature * heat ** max(1 - (turn + 1) / (COOLING * turns), 0)
        score = generation(s, p, noise, step if s.cold else 1 / following - 1 / noise, budget)
        if score < s.known.upper and not s.distribution:
            s.known.upper, found.margin = score, 0
        if s.late(budget):
            break
        noise = following
    return p.worlds


cdef int bound_above(Bracket s, Found found, double temperature, double room) except -1:
    """`room` is the entries that a new network may have."""
    cdef bint refit = s.distribution or not s.cold
    cdef Estimate new
    if found.spare is not None and spare_is_better(s, found):
        found.network = found.spare
    elif s.distribution and s.known.upper < INFINITY:  # it is scored already, and exactly
        return 0
    found.spare = None
    new = sample(s, found.network, MOST_SAMPLES, NEARLY_ALL, s.cold and not s.fixed)
    accept(s, found, found.network, new)
    if found.impossible < MOSTLY and is_narrow(s, s.known.upper - s.known.lower):
        return 0
    if s.fixed and refit:  # a new network would not meet the hard rows
        return 0
    s.raked |= s.fixed
    if s.late(s.end) or most_worlds(s) < CHUNK * WARM_GENERATIONS:
        return 0
    cdef Budget budget = s.share(BEFORE_REFIT if refit else NEARLY_ALL)
    cdef Worlds worlds = evolve(s, found, temperature, budget)
    if refit and worlds.n_possible and not s.late(s.end):
        network, worlds = refitted(worlds, room), None
        new = sample(s, network, MOST_SAMPLES, NEARLY_ALL)
        if (new.score + new.margin + leak(s, new.impossible), new.impossible) < (
            s.known.upper + leak(s, found.impossible), found.impossible
        ):
            accept(s, found, network, new)
    return 0
