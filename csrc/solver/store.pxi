# Copying a part's distribution into the job's outputs.


cdef hot store_part(Problem* p) noexcept nogil:
    """Make the distribution whose log conditionals are in `cliques` this part's answer."""
    cdef Job* job = p.job
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef const Term* term
    cdef real* conditional = p.passes.conditional
    cdef real* mass
    cdef real entropy = 0
    cdef double* out
    cdef Py_ssize_t i, e, s, at
    cdef int n
    if interrupted(job.monitor):
        return
    for i in range(tree.clique_entries):
        conditional[i] = exp(p.cliques[i])
    marginals(&p.passes, p.mass)
    for n in range(tree.n_nodes):
        node = tree.nodes + n
        mass = p.passes.mass + node.separator_at
        for e in range(node.card):
            at = node.at + e * node.width
            for s in range(node.width):
                entropy -= mass[s] * conditional[at + s] * fmax(p.cliques[at + s], -1e300)
    p.report.entropy = entropy
    p.report.upper = expected_cost(p) - p.gamma * entropy
    p.report.residual = hard_residual(p)
    for n in range(p.n_terms):
        term, at = job.plan.terms + p.part.terms[n], p.rows[n].at
        for i in range(term.size):
            job.mass[term.at + i] = p.mass[at + i]
            job.multiplier[term.at + i] = p.row_mass[at + i] * p.lam[at + i]
    for n in range(tree.n_nodes if job.log_tables != NULL else 0):
        node = tree.nodes + n
        out = job.log_tables + p.part.network_at + tree.clique_entries - node.at
        out -= node.card * node.width
        for i in range(node.card * node.width):
            out[i] = p.cliques[node.at + i]
        for s in range(node.width):
            if p.passes.mass[node.separator_at + s] == 0:
                fill_if_empty(out + s, node.card, node.width)


cdef inline void fill_if_empty(double* logs, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    """Make a conditional uniform if all its entries are -∞."""
    cdef Py_ssize_t e
    for e in range(count):
        if logs[e * stride] > -INFINITY:
            return
    for e in range(count):
        logs[e * stride] = -log(count)
