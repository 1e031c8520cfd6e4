"""Moving the dual variables."""

from real cimport EPSILON, exp, expm1, fabs, fmax, fmin, log1p, where_above

from .objective cimport HARD, bound_for, centre_tables, push_vector, sum_rows


cdef Duals push_duals(Stack* stack, const Objective* o) noexcept nogil:
    cdef Duals d
    d.o, d.g, d.c, d.linear = o, 0, push_vector(stack, o), push_vector(stack, o)
    d.lam, d.q = push_vector(stack, o), push_vector(stack, o)
    d.scratch, d.sums = push_vector(stack, o), push_vector(stack, o)
    d.mass = NULL
    return d


cdef void set_temperature(Duals* d, real g) noexcept nogil:
    cdef const Objective* o = d.o
    cdef real a, gamma = o.gamma
    cdef Py_ssize_t i
    d.g = g
    for i in range(o.n):
        a = fmin(g * o.alpha[i], fmax(o.beta[i] / 2, gamma * o.alpha[i]))
        d.c[i] = o.beta[i] - a if o.weight[i] > 0 else 0
        d.linear[i] = o.cost[i] + g * o.tilt[i] - a * o.log_p[i]


cdef void set_q(Duals* d) noexcept nogil:
    cdef const Objective* o = d.o
    cdef Py_ssize_t i
    for i in range(o.n):
        d.q[i] = exp(o.log_p[i] + o.mask[i] + (d.lam[i] / d.c[i] if d.c[i] > 0 else 0))


cdef void duals_from(Duals* d, const real* u) noexcept nogil:
    """Set λ and q from u, except in hard rows, whose λ is 0."""
    cdef const Objective* o = d.o
    cdef Py_ssize_t i
    for i in range(o.n):
        d.lam[i] = d.c[i] * (u[i] - o.log_p[i]) if o.beta[i] < HARD else 0
    set_q(d)


cdef void renormalise(Duals* d) noexcept nogil:
    """Set q from λ, less the constant that rounding has left in each row, which is a cost."""
    cdef const Objective* o = d.o
    cdef real ratio, larger
    cdef Py_ssize_t i
    for i in range(o.n):  # q - p, in a form that neither cancels nor overflows
        ratio = d.lam[i] / d.c[i] if d.c[i] > 0 else 0
        larger = exp(o.log_p[i] + o.mask[i] + fmax(ratio, 0))
        d.scratch[i] = where_above(ratio, 0, -larger, larger) * expm1(-fabs(ratio))
    sum_rows(o, d.scratch, d.sums)
    for i in range(o.n):
        d.lam[i] = d.lam[i] - d.c[i] * log1p(d.sums[i]) if o.mask[i] == 0 else 0
    set_q(d)


cdef void centre_rows(Duals* d, real* v) noexcept nogil:
    """v -= Σ_t q v, and 0 where the entry has no dual."""
    cdef Py_ssize_t i
    for i in range(d.o.n):
        d.scratch[i] = d.q[i] * v[i]
    sum_rows(d.o, d.scratch, d.sums)
    for i in range(d.o.n):
        v[i] = v[i] - d.sums[i] if d.c[i] > 0 else 0


cdef void project_rows(Duals* d, real* w) noexcept nogil:
    """w = J w = w - q Σ_t w, and 0 where the entry has no dual."""
    cdef Py_ssize_t i
    sum_rows(d.o, w, d.sums)
    for i in range(d.o.n):
        w[i] = w[i] - d.q[i] * d.sums[i] if d.c[i] > 0 else 0


cdef void normalise_step(Duals* d, real* step) noexcept nogil:
    """Take from each row of a step in λ the constant that keeps exp u summing to 1."""
    cdef const Objective* o = d.o
    cdef Py_ssize_t i
    for i in range(o.n):
        d.scratch[i] = d.q[i] * expm1(step[i] / d.c[i] if d.c[i] > 0 else 0)
    sum_rows(o, d.scratch, d.sums)
    for i in range(o.n):
        step[i] = step[i] - d.c[i] * log1p(d.sums[i]) if o.mask[i] == 0 else 0


cdef void move_duals(Duals* d, real* step) noexcept nogil:
    """Normalise the step, and take it."""
    cdef Py_ssize_t i
    normalise_step(d, step)
    for i in range(d.o.n):
        d.lam[i] += step[i]
    set_q(d)


cdef void stretch_duals(Duals* d, const real* rates) noexcept nogil:
    """To the q that is proportional to q (1 + rates) in each row."""
    cdef Py_ssize_t i
    for i in range(d.o.n):
        d.scratch[i] = d.q[i] * rates[i]
    sum_rows(d.o, d.scratch, d.sums)
    for i in range(d.o.n):
        d.scratch[i] = d.c[i] * log1p((rates[i] - d.sums[i]) / (1 + d.sums[i]))
    for i in range(d.o.n):
        d.lam[i] += d.scratch[i] if d.o.mask[i] == 0 else 0
    set_q(d)


cdef real dual_bound(Duals* d, Passes* passes, real* step) noexcept nogil:
    """The lower bound at the u of λ, or of λ + step, which this normalises."""
    cdef const Objective* o = d.o
    cdef real lam
    cdef Py_ssize_t i
    if step != NULL:
        normalise_step(d, step)
    for i in range(o.n):
        lam = d.lam[i] if step == NULL else d.lam[i] + step[i]
        lam = lam * (o.weight[i] / d.c[i]) if d.c[i] > 0 else 0
        d.scratch[i] = o.linear[i] + lam - EPSILON * fabs(lam)
    cdef real means = 0 if d.mass == NULL else centre_tables(o, d.mass, d.scratch)
    return means + bound_for(o, passes, d.scratch, d.scratch)


cdef void find_theta(const Duals* d, const real* mass, real* theta) noexcept nogil:
    """θ = -(linear + λ)/g, with each table centred."""
    cdef real g = d.g
    cdef Py_ssize_t i
    for i in range(d.o.n):
        theta[i] = d.linear[i] + d.lam[i]
    centre_tables(d.o, mass, theta)
    for i in range(d.o.n):
        theta[i] = -theta[i] / g
