"""The values of several small models at once, with a model in each lane.

No lane depends on another, and each keeps the bounds that first proved its value.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memset

from contract cimport DESCENT, Certificate, Group, SolveGroup
from pdgfast._core.monitor cimport Monitor
from pdgfast._core.stack cimport Stack
from pdgfast._core.tolerance cimport least_tau, proved_gap, value_proved, wanted_gap
from real cimport MODELS, copy, real, sum_of

from .duals cimport dual_bound
from .fronts cimport factorise_fronts
from .interior cimport Interior, advance, measure, open_interior, predict_and_correct, set_curvature
from .momentum cimport (
    Descent, Schedule, begin_descent, bound_at_ell, bound_is_due, first_schedule, note_gap,
    push_descent, score_at, take_step,
)
from .objective cimport Objective, Table, place_vectors
from .passes cimport Passes, open_passes

cdef double FIRST_GAP = 0.2  # times the largest weight, for each variable
cdef enum:  # a model that needs more steps is solved alone
    INTERIOR_STEPS = 16
    DESCENT_STEPS = 250


cdef inline real joined(const double* lanes) noexcept nogil:
    cdef real x
    memcpy(&x, lanes, sizeof(real))
    return x


cdef inline void split(real x, double* lanes) noexcept nogil:
    memcpy(lanes, &x, sizeof(real))


cdef inline bint is_open(const Group* group, int k) noexcept nogil:
    return not value_proved(group.tolerance + k, group.known + k)


cdef inline double wanted(const Group* group, int k) noexcept nogil:
    return wanted_gap(group.tolerance + k, group.known + k)


cdef bint take_bounds(Group* group, real score, real bound, const bint* due) noexcept nogil:
    """The lower bound counts only in the lanes where it is due. True if every value is proved."""
    cdef double[MODELS] upper, lower
    cdef Certificate* known
    cdef bint proved = True
    cdef int k
    split(score, upper)
    split(bound, lower)
    for k in range(group.size):
        known = group.known + k
        if is_open(group, k):
            if isfinite(upper[k]):
                known.upper = min(known.upper, upper[k])
            if due[k] and isfinite(lower[k]):
                known.lower = max(known.lower, lower[k] - known.rounding)
            proved &= not is_open(group, k)
    return proved


cdef void follow_paths(
    Group* group, const Objective* o, Passes* passes, Stack* stack
) noexcept nogil:
    cdef Interior w
    cdef double[MODELS] goals, tau
    cdef bint[MODELS] due
    cdef bint any_due
    cdef real gap = FIRST_GAP * o.scale * o.tree.n_nodes, score, bound = 0
    cdef int k, _
    if not open_interior(&w, o, passes, stack, o.guess, gap, o.gamma, True):
        return
    for k in range(MODELS):
        goals[k] = least_tau(group.tolerance + k) * group.scale[k] / w.f.n
    w.goal, w.stiffness, w.bold = joined(goals), INFINITY, True
    for _ in range(INTERIOR_STEPS):
        score, any_due = measure(&w), False
        split(w.tau, tau)
        for k in range(group.size):
            due[k] = is_open(group, k) and tau[k] < wanted(group, k)
            any_due |= due[k]
        if any_due:  # a maximum may pass over a NaN, which a sum does not
            bound = dual_bound(&w.d, passes, NULL) + 0 * sum_of(w.d.lam, o.n)
        if take_bounds(group, score, bound, due):
            return
        set_curvature(&w)
        if not factorise_fronts(&w.f, w.own, w.common, o.gamma, passes.monitor):
            return
        advance(&w, predict_and_correct(&w))


cdef void descend(Group* group, const Objective* o, Passes* passes, Stack* stack) noexcept nogil:
    cdef Descent d
    cdef Schedule[MODELS] schedules
    cdef double[MODELS] score
    cdef bint[MODELS] due
    cdef bint any_due
    cdef real bound = 0
    cdef int k, _
    push_descent(&d, o, passes, stack)
    if stack.exhausted:
        return
    copy(d.theta, o.guess, o.n)
    begin_descent(&d)
    score_at(&d)
    for k in range(MODELS):
        schedules[k] = first_schedule()
    for _ in range(DESCENT_STEPS):
        split(d.score, score)
        any_due = False
        for k in range(group.size):
            due[k] = is_open(group, k) and bound_is_due(schedules + k, score[k], wanted(group, k))
            any_due |= due[k]
        if any_due:  # a NaN among the costs is in the score too
            bound = bound_at_ell(&d) + 0 * d.score
        if take_bounds(group, d.score, bound, due):
            return
        for k in range(group.size):
            if due[k]:
                note_gap(schedules + k, proved_gap(group.known + k), wanted(group, k))
        take_step(&d)


cdef void solve_group(Group* group, Stack* stack, Monitor* monitor) noexcept nogil:
    """Every lane must hold a model, also beyond `group.size`."""
    cdef Objective o
    cdef Passes passes
    memset(&o, 0, sizeof(Objective))
    o.part, o.tree, o.n = group.part, &group.part.tree, group.part.tree.table_entries
    o.n_tables, o.tables = o.part.scopes.n_tables, <Table*>group.tables
    o.live = <unsigned char*>group.live
    o.gamma, o.scale = joined(group.gamma), joined(group.scale)
    place_vectors(&o, <real*>group.vectors)
    open_passes(&passes, stack, o.tree, monitor, 1)
    if group.method == DESCENT:
        descend(group, &o, &passes, stack)
    else:
        follow_paths(group, &o, &passes, stack)


cdef SolveGroup entry = solve_group
ENTRY = PyCapsule_New(<void*>entry, NULL, NULL)  # so that only a batch need import this
SIZE = MODELS
