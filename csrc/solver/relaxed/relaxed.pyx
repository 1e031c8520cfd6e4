"""The relaxed engine: a bracket on a part of any width, within the time and memory given.

    energy -> regions -> relaxation, ascent -> beliefs -> families -> worlds, population, refit
              `----------- below -----------'             `------------- above -------------'

At a small γ, a value whose whole tree fits is bracketed by `whole` and `walk` instead.
"""

from cpython.pycapsule cimport PyCapsule_New
from cpython.time cimport monotonic
from libc.math cimport INFINITY, sqrt

from contract cimport (
    DISTRIBUTION, INFEASIBLE, INTERRUPTED, NONCONVEX, RUNNING, STALLED, Certificate, History,
    Result, Stop, Task,
)
from pdgfast._core.above cimport Found, bound_above, is_narrow
from pdgfast._core.ascent cimport Ascent
from pdgfast._core.below cimport begin, bound_below, bound_exactly, settle_beliefs
from pdgfast._core.energy cimport Energy, Piece, load_energy
from pdgfast._core.families cimport LEAST_NETWORK, network_of
from pdgfast._core.regions cimport Regions
from pdgfast._core.bracket cimport Bracket, open_bracket
from pdgfast._core.splitter cimport NETWORK_BYTES, Splitter, region_bytes, sweep_work
from pdgfast._core.terms cimport Terms
from pdgfast._core.whole cimport bracket_whole
from scopes cimport Scopes

# Shares of the budget that is left.
cdef double BOUND_SHARE = 0.45, COLD_BOUND_SHARE = 0.4  # the second if no distribution is wanted
cdef double ONE_PASS_SHARE = 0.4  # for the exact value, if a distribution is wanted too
cdef double BEFORE_EXACT = 0.4  # if the exact engine has the upper bound to find
cdef double FEW_WALKS = 70  # sweeps of time, or half as many walks, from which they beat regions
cdef double BELIEF_SHARE = 0.38
cdef double NETWORK_SHARE = 0.25
cdef double NETWORK_SECONDS = 3e-8  # to make one entry
cdef double SWEEP_WORK = 400  # nanoseconds of sweeps that justify one entry of the network
cdef double CONVEX_SLACK = 1e-12  # by which rounding may take γα above β


cdef double convex_gamma(Bracket s) noexcept:
    """∞ if the score is convex, and else the largest γ at which it is. Marks the terms at fault."""
    cdef const Piece* piece
    cdef double largest = INFINITY
    cdef int j
    for j in range(s.energy.scopes.n_tables):
        piece = s.energy.pieces + j
        if (s.energy.gamma * piece.alpha > piece.beta * (1 + CONVEX_SLACK)
                or s.distribution and piece.beta == 0 < piece.alpha) and s.energy.has_choice(j):
            largest = min(largest, piece.beta / piece.alpha)
            s.task.answer.nonconvex[s.task.part.terms[j]] = True
    return largest


cdef bint is_scored(Ascent a, Bracket s) noexcept:
    """Whether the beliefs are the network's own marginals."""
    return not a.f.regions.n_ties and not s.fixed


cdef double take_beliefs(Bracket s, Found found, Ascent a) noexcept:
    """Give the answer their marginals, and if nothing is split their score. Returns the entropy."""
    cdef Energy e = s.energy
    cdef double entropy = a.f.entropy(), score
    cdef const Piece* piece
    cdef Py_ssize_t i
    cdef int j
    if s.raked:
        s.known.residual = s.known.misfit = e.residual(a.f.mass)
    elif is_scored(a, s):
        score = e.expected(a.f.mass, NULL) - e.gamma * entropy
        if score < s.known.upper:
            s.known.upper, found.margin = score, 0
        s.known.error = 0 if a.f.temperature == e.gamma and not a.f.n_rows else 1
    for j in range(e.scopes.n_tables if s.distribution else 0):
        piece = e.pieces + j
        for i in range(piece.size):
            s.task.answer.mass[piece.source + i] = a.f.mass[piece.at + i]
    return entropy


cdef double network_room(Bracket s, Ascent a) noexcept:
    """Entries: in proportion to the work so far, as far as the time and memory allow."""
    cdef Regions r = a.f.regions
    cdef double room = max(2 * r.entries, s.sweeps * sweep_work(r, a.f.ties_at) / SWEEP_WORK)
    room = min(room, (s.share(NETWORK_SHARE).time - monotonic()) / NETWORK_SECONDS)
    return max(min(room, (s.memory - region_bytes(r)) / NETWORK_BYTES), LEAST_NETWORK)


cdef Stop narrow(Bracket s, Found found, bint from_above, Result* result) except *:
    cdef Splitter splitter = Splitter(s)
    cdef list first = [begin(s, splitter.smallest())]
    if first[0] is None:
        return INFEASIBLE
    result.convex_gamma = convex_gamma(s)
    if result.convex_gamma < INFINITY:
        return NONCONVEX
    cdef double seconds = s.share(ONE_PASS_SHARE if s.distribution else 1).time - monotonic()
    cdef Regions whole = None if (<Ascent>first[0]).f.n_free else splitter.whole(seconds, False)
    if whole is not None:
        value, whole = bound_exactly(s, whole), None
        if value == INFINITY or not s.distribution:
            s.known.upper = value
            return INFEASIBLE if value == INFINITY else STALLED
    if s.cold and not (s.fixed or s.raked) and not (s.distribution and from_above):
        whole = splitter.whole((s.end.time - monotonic()) / FEW_WALKS, True)
    if whole is not None:
        first.clear()
        stop, whole = bracket_whole(s, whole, from_above), None
        if stop != RUNNING:
            return stop
        first.append(begin(s, splitter.smallest()))
    if not from_above and not s.distribution:
        s.end.time = s.share(BEFORE_EXACT).time
        if s.energy.gamma == 0 and (s.fixed or s.raked):  # which the exact engine meets late
            from_above, s.fixed, s.raked = True, False, True
    cdef bint beliefs = s.distribution or not s.cold
    cdef double share = BOUND_SHARE if beliefs else COLD_BOUND_SHARE
    cdef Found early = found if from_above and not s.raked else None
    cdef Ascent a = bound_below(s, splitter, first, share if from_above else 1, early)
    if a is None or not from_above or s.closed():
        return INFEASIBLE if a is None else STALLED
    settle_beliefs(s, a, BELIEF_SHARE if beliefs else 0)
    result.entropy = take_beliefs(s, found, a)
    cdef double room = network_room(s, a), temperature = a.f.temperature
    cdef bint unbeaten = found.spare is None or is_narrow(s, s.known.upper - s.known.lower)
    cdef bint wanted = not (s.distribution if s.raked else is_scored(a, s) and unbeaten)
    if wanted or s.distribution:
        found.network, a = network_of(a.f, room, splitter.stated), None
    if wanted:
        bound_above(s, found, temperature, room)
    if s.raked and s.known.upper < INFINITY:
        s.known.residual = s.known.misfit = 0
    return STALLED


cdef tuple answer(Bracket s, Found found):
    """The margin, the impossible share, and any network, in the model's numbering."""
    if found.network is None or not s.distribution:
        return found.margin, 0.0, None
    cdef const Scopes* scopes = &found.network.scopes
    cdef int i, n = scopes.n_tables
    starts = [scopes.starts[i] for i in range(n + 1)]
    members = [s.task.part.variables[scopes.members[i]] for i in range(scopes.starts[n])]
    return found.margin, found.impossible, (starts, members, found.network.array)


cdef Result solve_relaxed(
    const Task* task, const Terms* terms, bint from_above, void* answers
) noexcept with gil:
    """Append the `answer` to the list `answers`. Unless `from_above`, the exact engine follows."""
    cdef double gamma = task.settings.gamma, offset = task.tolerance.offset
    cdef Result result = Result(
        INTERRUPTED, Certificate(0, 0, 0, 0, 0, 1, 0), 0, 0, INFINITY, False, INFINITY
    )
    cdef Certificate* known = &result.known
    cdef History* history = task.answer.history
    cdef Bracket s
    cdef double share = BEFORE_EXACT if not from_above and task.settings.goal == DISTRIBUTION else 1
    try:
        s, found = open_bracket(task, load_energy(task.part, terms, gamma), share), Found()
        stop = narrow(s, found, from_above, &result)
        s.late(s.end)
        (<list>answers).append(answer(s, found))
    except BaseException as error:
        (<list>task.monitor.errors).append(error)
        return result
    result.stop, result.known, result.iterations = stop, s.known, s.sweeps
    if gamma > 0 and known.upper < INFINITY:  # the gap is at least γ KL; then Pinsker's inequality
        known.error = min(sqrt(max(known.upper - known.lower, 0) / (2 * gamma)), known.error)
    known.error = min(known.error + found.impossible, 1)
    if history != NULL and from_above:
        history.n, history.rows[0] = 1, [s.sweeps, offset + known.lower, offset + known.upper]
    return result


ENTRY = PyCapsule_New(<void*>solve_relaxed, NULL, NULL)  # so that only a wide model imports this
