"""The interior-point equations by the normal equations of the dual."""

from pdgfast._core.policy cimport normal_time
from pdgfast._core.stack cimport Stack, push
from pdgfast._core.tree cimport Node, Tree
from real cimport clear, copy, dot

from .duals cimport centre_rows, project_rows
from .fronts cimport Front, push_step
from .hessian cimport count_unknowns, factorise_hessian, hessian_bytes, open_hessian, solve_hessian
from .run cimport must_stop, vector
from .support cimport DIRECTIONS, Span, list_covariance, open_support, support_bytes

cdef double TOLERANCE = 0.03  # by which conjugate gradients reduce the residual
cdef enum:
    MAX_PRODUCTS = 300
    ENTRY_REALS = 14  # that this and a method on it keep for a live entry


cdef StepCost measure_normal(const Objective* o, const StepCost* fronts) noexcept nogil:
    cdef Py_ssize_t n = count_unknowns(o)
    cdef StepCost cost = fronts[0]
    cost.normal = True
    cost.time = normal_time(fronts.entries + fronts.indices, n, o.tree.n_nodes)
    cost.bytes = hessian_bytes(o, n) + ENTRY_REALS * sizeof(real) * fronts.entries
    cost.bytes += 2 * support_bytes(o.tree, fronts.entries, fronts.indices, DIRECTIONS)
    return cost


cdef void open_normal(Normal* n, Run* run, const Fronts* f, Duals* d) noexcept nogil:
    """The entries of `f` must keep their places from here on."""
    cdef const Tree* tree = run.o.tree
    cdef Stack* stack = run.stack
    cdef Support* s = &n.support
    cdef const Front* front
    cdef Py_ssize_t a, at = 0
    cdef int k, j, n_links
    if stack.exhausted:
        return
    for k in range(tree.n_nodes):
        at += f.fronts[k].n * tree.nodes[k].n_links
    open_support(s, stack, tree, f.n, at, DIRECTIONS)
    open_hessian(&n.hessian, run, count_unknowns(run.o))
    n.run, n.f, n.d, n.mean_slack = run, f, d, <real*>push(stack, f.n_columns, sizeof(real))
    n.diagonal, n.v, n.force = vector(run), vector(run), vector(run)
    n.right, n.correction = vector(run), vector(run)
    n.scratch = <real*>push(stack, f.n, sizeof(real))
    n.residual = <real*>push(stack, f.n, sizeof(real))
    n.pressed = <real*>push(stack, f.n, sizeof(real))
    n.scaled, n.direction = push_step(f, stack), push_step(f, stack)
    if stack.exhausted:
        return
    s.n, s.column, at = f.n, f.column, 0
    for k in range(tree.n_nodes):
        front, n_links = f.fronts + k, tree.nodes[k].n_links
        s.spans[k] = Span(front.at, front.at + front.n, front.at + front.m, at, False)
        for a in range(front.n):
            for j in range(n_links):
                s.index[at + j] = front.index[j * front.n + a]
            at += n_links


cdef bint factorise_normal(Normal* n, Run* run, const real* common) noexcept nogil:
    """False if the run must stop."""
    cdef const Fronts* f = n.f
    cdef Support* s = &n.support
    cdef const Node* node
    cdef const Front* front
    cdef real* slack = n.scratch
    cdef real* sums = f.sums
    cdef real g = n.d.g
    cdef Py_ssize_t a
    cdef int k, j
    copy(slack, f.z, f.n)
    clear(sums, f.n_columns)
    clear(n.mean_slack, f.n_columns)
    for k in range(s.tree.n_nodes):
        node, front = s.tree.nodes + k, f.fronts + k
        for j in range(node.n_tables, node.n_links):
            for a in range(front.n):
                slack[front.at + a] += n.mean_slack[front.index[j * front.n + a]]
        for a in range(front.at, front.at + front.n):
            s.weight[a] = f.x[a] / (g + slack[a])
            sums[f.column[a]] += s.weight[a]
        for a in range(front.at, front.at + front.n):
            s.conditional[a] = s.weight[a] / sums[f.column[a]]
            n.mean_slack[f.column[a]] += s.conditional[a] * slack[a]
    for a in range(run.o.n):
        n.diagonal[a] = n.d.q[a] / common[a] if common[a] > 0 else 0
    return factorise_hessian(&n.hessian, run, s, n.d.q, n.diagonal, 1)


cdef void precondition(
    Normal* n, const real* table_force, const real* force, Step out, bint exact
) noexcept nogil:
    """Solve with E left in. With `exact`, a second round mends what rounding did to the first."""
    cdef const Fronts* f = n.f
    cdef Py_ssize_t i, size = f.o.n
    cdef int _
    copy(out.dx, force, f.n)
    list_covariance(&n.support, table_force, out.dmass, out.dx, exact)
    copy(out.dtotals, n.support.change, f.n_columns)
    clear(n.v, size)
    for _ in range(2 if exact else 1):
        for i in range(size):
            n.right[i] = out.dmass[i] - n.diagonal[i] * n.v[i]
        project_rows(n.d, n.right)
        solve_hessian(&n.hessian, n.right, n.correction, size)
        centre_rows(n.d, n.correction)
        clear(n.scratch, f.n)
        list_covariance(&n.support, n.correction, n.right, n.scratch, exact)
        for i in range(size):
            n.v[i] += n.correction[i]
        add_step(f, out, -1, Step(n.scratch, n.support.change, n.right))


cdef void add_step(const Fronts* f, Step step, real length, Step other) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(f.n):
        step.dx[i] += length * other.dx[i]
    for i in range(f.n_columns):
        step.dtotals[i] += length * other.dtotals[i]
    for i in range(f.o.n):
        step.dmass[i] += length * other.dmass[i]


cdef void overstated(const Normal* n, Step step, real* out) noexcept nogil:
    """out = E δx"""
    cdef const Fronts* f = n.f
    cdef const Node* node
    cdef const Front* front
    cdef const int* index
    cdef real* rates = f.sums
    cdef Py_ssize_t a
    cdef int k, j
    for a in range(f.n_columns):
        rates[a] = step.dtotals[a] / f.totals[a]
    for a in range(f.n):
        n.support.deviation[a] = step.dx[a] / f.x[a]
    clear(out, f.n)
    for k in range(f.o.tree.n_nodes):
        node, front = f.o.tree.nodes + k, f.fronts + k
        for j in range(node.n_tables, node.n_links):
            index = front.index + j * front.n
            for a in range(front.n):
                out[front.at + a] += n.mean_slack[index[a]] * (
                    n.support.deviation[front.at + a] - rates[index[a]]
                )


cdef void solve_normal(Normal* n, const real* table_force, Step step) noexcept nogil:
    """`step.dx` comes in as the force on each live entry."""
    cdef const Fronts* f = n.f
    cdef real size, first = 0, last = 1, length
    cdef Py_ssize_t a
    cdef int k
    copy(n.residual, step.dx, f.n)
    precondition(n, table_force, n.residual, step, True)
    overstated(n, step, n.residual)
    clear(n.force, f.o.n)
    for k in range(MAX_PRODUCTS):
        precondition(n, n.force, n.residual, n.scaled, False)
        size = dot(n.residual, n.scaled.dx, f.n)
        first = size if k == 0 else first
        if not size > TOLERANCE * TOLERANCE * first or must_stop(n.run, 4 * n.run.pass_time):
            break
        if k == 0:
            copy(n.pressed, n.residual, f.n)
        else:
            add_step(f, n.scaled, size / last, n.direction)
            for a in range(f.n):
                n.pressed[a] = n.residual[a] + size / last * n.pressed[a]
        n.direction, n.scaled, last = n.scaled, n.direction, size
        overstated(n, n.direction, n.scratch)
        for a in range(f.n):
            n.scratch[a] = n.pressed[a] - n.scratch[a]
        length = size / dot(n.direction.dx, n.scratch, f.n)
        if not length > 0:
            break
        add_step(f, step, length, n.direction)
        for a in range(f.n):
            n.residual[a] -= length * n.scratch[a]
