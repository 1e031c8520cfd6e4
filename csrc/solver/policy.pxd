from contract cimport Method
from pdgfast._core.tree cimport Tree


cdef struct Facts:  # all that the choice of methods may depend on
    double pass_time, step_time  # nanoseconds for a calibration, and for an interior-point step
    bint step_fits  # in memory
    bint limit  # whether the goal is the distribution at γ = 0
    bint positive_gamma, has_hard, has_soft_duals
    bint precise  # whether double has been tried; the times are still for double
    bint handed_over  # whether it has left duals from which Newton's method can go on


cdef struct Methods:  # they run in this order, each only if those before it fell short
    double descent_steps  # 0 for none
    double fitting_passes  # likewise
    bint interior_first
    double newton_passes  # 0 for none
    bint interior_last
    bint retry_far_off  # whether a limit that is far off is worth another temperature


cdef struct Progress:  # of the descent towards the value
    double steps, stage  # in all, and lately
    double gap, earlier_gap  # over the wanted one: now, and before that stage


cdef double pass_time(const Tree* tree) noexcept nogil
cdef double front_time(double n, double m, int n_links) noexcept nogil
cdef double table_time(double entries) noexcept nogil
cdef double normal_time(double work, double n_duals, int n_nodes) noexcept nogil
cdef double hessian_passes(const Tree* tree, double n_duals) noexcept nogil
cdef Methods choose(Facts facts, Method forced) noexcept nogil
cdef bint narrowing_may_pay(double n_steps, double step_time, bint positive_gamma) noexcept nogil
cdef double more_descent(Progress p, double step_passes, bint positive_gamma) noexcept nogil
cdef bint narrowing_pays(double narrowed_time, double step_time, double pass_time) noexcept nogil
cdef Method method_for_lanes(
    const Tree* tree, double step_time, double convexity, bint same_zeros
) noexcept nogil
cdef bint precision_pays(double step_time, const Tree* tree, bint needed) noexcept nogil
