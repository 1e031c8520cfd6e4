# Undoing the reductions: every edge's marginal and blame, and the peeled variables' conditionals.

from job cimport Job
from pdgfast._core.reduction cimport ABSORBED, DROPPED, FREE, PEELED, Plan, Term
from real cimport hot


cdef inline double conditional_entropy(
    const real* mass, real* logs, Py_ssize_t size, Py_ssize_t width
) noexcept nogil:
    """H(t|s) of a marginal. Sets `logs` to log μ(t|s), and to 0 where there is no mass."""
    cdef Py_ssize_t at = 0, i
    cdef double total
    while at < size:
        total = sum_of(mass + at, width)
        for i in range(at, at + width):
            logs[i] = total
        at += width
    for i in range(size):
        logs[i] = log(mass[i] / logs[i]) if mass[i] > 0 else 0
    return -dot(mass, logs, size)


cdef hot_real spread_masses(Terms* terms, Job* job) noexcept nogil:
    """Give each peeled or absorbed term its marginal. Returns the peeled variables' entropy."""
    cdef const Plan* plan = job.plan
    cdef const Term* term
    cdef const Term* host
    cdef double entropy = 0, source
    cdef Py_ssize_t i, row
    cdef int k
    for k in range(plan.n_steps - 1, -1, -1):
        term = plan.terms + plan.steps[k]
        if term.fate == ABSORBED:
            host = plan.terms + term.host
            clear(<real*>job.mass + term.at, term.size)
            for i in range(host.size):
                job.mass[term.at + term.index[i]] += job.mass[host.at + i]
            for i in range(host.size * (terms.beta[plan.steps[k]] == INFINITY)):
                job.multiplier[term.at + term.index[i]] = job.multiplier[host.at + i]
        elif term.fate == PEELED:
            for row in range(term.size // term.width):
                source = 1 if term.residue < 0 else job.mass[plan.terms[term.residue].at + row]
                for i in range(term.at + row * term.width, term.at + (row + 1) * term.width):
                    job.mass[i] = source * terms.q[i]
                    job.multiplier[i] = source * job.multiplier[i] if source > 0 else 0
            entropy -= expected(<real*>job.mass + term.at, terms.log_p + term.at, term.size)
    return entropy


cdef hot_real assign_blame(Terms* terms, const Job* job, double* blame) noexcept nogil:
    """blame = β E KL(μ(t|s) ‖ p). Returns Σ α H(t|s) over the edges that are not free."""
    cdef const Term* term
    cdef const real* mass
    cdef real* logs = terms.cost
    cdef double total = 0
    cdef Py_ssize_t i
    cdef int j
    for j in range(job.plan.edges.n_tables):
        term, blame[j] = job.plan.terms + j, 0
        if term.fate == FREE or term.fate == DROPPED or term.width == 1:
            continue
        mass = <real*>job.mass + term.at
        total += job.alpha[j] * conditional_entropy(mass, logs, term.size, term.width)
        if 0 < job.beta[j] < INFINITY:
            for i in range(term.size):
                logs[i] -= log(job.tables[term.at + i]) if mass[i] > 0 else 0
            blame[j] = job.beta[j] * fmax(dot(mass, logs, term.size), 0)
    return total


cdef hot write_peeled(Terms* terms, const Job* job) noexcept nogil:
    """Split each peeled conditional by the chain rule into one table per target, child first."""
    cdef const Plan* plan = job.plan
    cdef const Term* term
    cdef real* logs
    cdef double* out
    cdef Py_ssize_t rows, row, card, t
    cdef double total
    cdef int k, i
    for k in range(plan.n_steps):
        term = plan.terms + plan.steps[k]
        if term.fate == ABSORBED:
            continue
        logs, out = terms.log_p + term.at, job.log_tables + term.network_at
        rows = term.size // term.width
        for i in range(term.n_given, term.n_axes):
            rows *= plan.edges.cards[term.axes[i]]
            out += rows
        for i in range(term.n_axes - 1, term.n_given - 1, -1):
            card = plan.edges.cards[term.axes[i]]
            out, rows = out - rows, rows // card
            for row in range(rows):
                total = 0
                if term.n_axes > term.n_given + 1 or terms.beta[plan.steps[k]] == 0:
                    total = soft_max(logs + row * card, terms.cost, card, 1)
                for t in range(card):
                    out[t * rows + row] = logs[row * card + t]
                logs[row] = total
