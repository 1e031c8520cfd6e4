# What goes into a solve and what comes out, in double precision whatever an engine works in.
#
#     Numbers --reduce--> terms --for each part: Task, engine, Result--> Answer --restore--> Answer

from pdgfast._core.monitor cimport Monitor
from pdgfast._core.plan cimport Part, Plan
from pdgfast._core.stack cimport Stack


cdef enum Goal:
    VALUE  # the least score
    DISTRIBUTION  # and its minimiser, which at γ = 0 is the limit


cdef enum Stop:  # why a solve ended; a model has the last of its parts' reasons
    RUNNING, SOLVED, LOCAL_MINIMUM, STALLED, OUT_OF_ITERATIONS, OUT_OF_TIME
    NONCONVEX, INFEASIBLE, OUT_OF_MEMORY, INTERRUPTED


cdef enum Method:
    AUTOMATIC, DESCENT, INTERIOR, NORMAL, NEWTON, PRECISE


cdef enum:
    HISTORY = 320  # rows, each 5% more iterations than the last
    MAX_MODELS = 16  # in a group


cdef struct Numbers:
    const double* tables
    const double* alpha
    const double* beta
    const int* observed  # per probe: its state, or -1
    const double* warm  # θ per core entry, or NULL


cdef struct Settings:
    Goal goal
    Method method
    double gamma, tol, max_iter, time_limit
    double threshold  # if finite, stop once the value is known to lie on one side of it
    double max_memory
    bint local
    int n_threads


cdef struct Certificate:
    double lower, upper  # on the least score
    double rounding  # by which either may be off, so the least gap that they can prove
    double residual, misfit  # of the hard rows: absolute, and relative to each entry
    double error  # of the distribution, in total variation
    double worth  # of the hard rows' residual at its multipliers; `upper` counts it twice


cdef struct Tolerance:  # one part's share of the model's
    double tol, threshold
    double accuracy  # wanted of the distribution, in total variation; 0 for the value alone
    double share, relative_share  # of tol: absolute, and in proportion to the part's own value
    double offset  # the value of the reductions and of the parts before this one
    bint offset_final  # whether the whole value is at least as far from 0 as offset + this part's


cdef struct History:
    int n
    double rows[HISTORY][3]  # iteration, lower bound, upper bound


cdef struct Answer:  # for the goal DISTRIBUTION; all but the first three may be NULL
    double* mass  # per term entry: the marginal; for a free term, nothing
    double* multiplier  # per term entry: μ(s) λ(s, t) of a hard row
    double* blame  # per edge
    double* log_tables  # the distribution as a network
    double* theta  # per core entry, for a warm start
    History* history  # of the largest part
    int* nonconvex  # per term: whether it is at fault; for either goal


cdef struct Handover:  # where a method may go on in more precision
    double* lam  # per entry of the part, for Newton's method
    double temperature  # at which `lam` is optimal, or 0
    # A point on the interior-point method's path that no temperature has bent yet: x and z for each
    # clique entry, then λ. NULL if there is no room.
    double* waypoint
    bint has_waypoint


cdef struct Task:
    const Part* part
    const Settings* settings
    const double* warm
    Tolerance tolerance
    double spare_bytes  # beyond what the plan counts for this part
    bint tentative  # whether `answer` holds one already, which only a solved one may replace
    Answer answer
    Monitor* monitor
    Handover* handover


cdef struct Result:
    Stop stop
    Certificate known
    double entropy, iterations
    double convex_gamma  # the largest γ at which the problem is convex
    bint doubtful  # whether more precision could change the distribution
    double step_time  # nanoseconds for an interior-point step; ∞ if more precision is no use


cdef struct Constant:  # what the reductions add to the value
    double value, rounding
    double error  # and to the distribution's, as a small weight magnifies a cost's rounding


cdef struct Job:  # one model
    const Plan* plan
    Settings settings
    Numbers numbers
    Answer answer
    Monitor* monitor
    Constant constant
    double* peeled  # the terms' `log_q`, `q` and `lam`, for more precision to improve
    Task* tasks  # per part
    Result* results


cdef struct Group:  # one part of several models whose objectives differ only in their numbers
    int size
    Method method  # DESCENT, or INTERIOR if they also have the same zeros
    const Part* part
    void* tables  # and `live`, as in the first objective
    void* live
    double* vectors  # the objectives', interleaved
    double gamma[MAX_MODELS]
    double scale[MAX_MODELS]
    Tolerance tolerance[MAX_MODELS]
    Certificate known[MAX_MODELS]  # in: only the rounding; out: the bounds too


ctypedef void (*SolveGroup)(Group* group, Stack* stack, Monitor* monitor) noexcept nogil

# Reduces again in more precision, and solves the chosen parts again. False if memory is refused.
ctypedef bint (*Refine)(Job* job, const int* chosen, int n_chosen) noexcept nogil
