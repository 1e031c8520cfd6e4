"""The walk that walk.pxd describes. A link first holds its marginal, then the ratio of change."""

from links cimport collect, spread
from pdgfast._core.arena cimport Arena
from pdgfast._core.monitor cimport interrupted, tend
from pdgfast._core.relaxation cimport Row
from pdgfast._core.tree cimport Link, Node, Tree
from real cimport clear, fmax, fmin, real, reals, sum_of
from vecmath cimport hot, vexp, vlog

cdef double RARE = 1e-100  # a smaller mass does not move its cost
cdef double LEAST_MASS = 1e-150  # of a separator's state, so that its ratio is a number
cdef double LONGEST = 30  # nats by which an entry's mass may change at once


cdef inline real* table_of(Relaxation f, const Node* node, int j) noexcept nogil:
    return (<real*>f.mass if j < node.n_tables else f.beliefs.separators) + node.links[j].at


cdef inline void enter(const Node* node, reals rows, reals above, reals block) noexcept nogil:
    """The rows, and the block, go from conditionals to masses."""
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    for s in range(span):
        above[s] = fmax(above[s], LEAST_MASS)
    for e in range(node.card):
        for s in range(span):
            block[e * span + s] = rows[e * width + s] = rows[e * width + s] * above[s]


cdef inline void rescale(const Node* node, reals rows, reals block) noexcept nogil:
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    for e in range(node.card):
        for s in range(span):
            block[e * span + s] = rows[e * width + s] = rows[e * width + s] * block[e * span + s]


cdef inline void leave(const Node* node, reals rows, reals above, reals block) noexcept nogil:
    """The separator gets its ratios. The rows are not needed again."""
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    for s in range(span):
        block[s] *= rows[s]
    for e in range(1, node.card):
        for s in range(span):
            block[s] += block[e * span + s] * rows[e * width + s]
    for s in range(span):
        above[s] = block[s] / above[s]


cdef hot visit(Relaxation f, const Node* node, int j) noexcept nogil:
    """Go from link j - 1 to link j. The node's parent comes before the first and after the last."""
    cdef real* block = f.passes.blocks
    cdef const Link* last = node.links + max(j - 1, 0)
    cdef (real*) above, rows
    cdef Py_ssize_t b
    if j < node.n_links:
        clear(table_of(f, node, j), node.links[j].size)
    for b in range(node.n_blocks):
        above = f.beliefs.separators + node.separator_at + b * node.span
        rows = f.beliefs.conditional + node.at + b * node.span
        if j == 0:
            enter(node, rows, above, block)
        else:
            clear(block, node.card * node.span)
            spread(last, table_of(f, node, j - 1) + last.outer[b], block, False)
            if j == node.n_links:
                leave(node, rows, above, block)
                continue
            rescale(node, rows, block)
        if j < node.n_links:  # only a root can have no links
            collect(node.links + j, block, table_of(f, node, j) + node.links[j].outer[b])


cdef hot move_rows(
    Relaxation f, const Row* rows, Py_ssize_t n_rows, double* x, double damping
) noexcept nogil:
    """Move a term's part of x, and replace q by the ratio by which that changes each mass."""
    cdef (double*) u = f.u, q = f.q, moves = x
    cdef double t = f.temperature, weight = rows.weight, total
    cdef double step = damping * t / (weight + t)
    cdef Py_ssize_t k, i, start = rows.start, end = rows[n_rows - 1].end
    for k in range(n_rows):
        total = 0
        for i in range(rows[k].start, rows[k].end):
            total += f.mass[f.places[i]]
        for i in range(rows[k].start, rows[k].end):
            moves[i] = (f.mass[f.places[i]] + RARE) / (total * q[i] + RARE)
    for i in range(start, end):
        moves[i] = step * fmin(fmax(vlog(moves[i]), -LONGEST), LONGEST)
        q[i] *= vexp(moves[i])
    for k in range(n_rows):
        total = vlog(sum_of(<real*>q + rows[k].start, rows[k].end - rows[k].start))
        for i in range(rows[k].start, rows[k].end):
            moves[i] -= total
    for i in range(start, end):
        q[i] = vexp(-weight / t * moves[i])
        x[i] = weight * (u[i] + moves[i])


cdef double move_term(Relaxation f, const Link* link, double* x, double damping) noexcept nogil:
    """Returns the rise in the value, over the temperature. Its ratios keep the total mass at 1."""
    cdef Py_ssize_t first = f.first_rows[link.source], last = f.first_rows[link.source + 1]
    cdef Py_ssize_t i, start = 0, end = 0
    if first < last:
        start, end = f.rows[first].start, f.rows[last - 1].end
        move_rows(f, f.rows + first, last - first, x, damping)
    for i in range(start, end):
        f.mass[f.places[i]] *= f.q[i]
    cdef double total = fmax(sum_of(<real*>f.mass + link.at, link.size), LEAST_MASS)
    for i in range(link.at, link.at + link.size):
        f.mass[i] = 1 / total
    for i in range(start, end):
        f.mass[f.places[i]] *= f.q[i]
    return -vlog(total)


cdef double go_round(Relaxation f, int root, int* visits, double* x, double damping) noexcept nogil:
    """Depth first. `visits` counts those of each node."""
    cdef const Node* node
    cdef double gain = 0
    cdef int j, k = root
    f.beliefs.separators[f.regions.tree.nodes[root].separator_at] = 1
    while k >= 0 and not interrupted(f.passes.monitor):
        node, j = f.regions.tree.nodes + k, visits[k]
        visit(f, node, j)
        visits[k] += 1
        if j < node.n_tables:
            gain += move_term(f, node.links + j, x, damping)
        else:
            k = node.links[j].source if j < node.n_links else node.parent
        tend(f.passes.monitor, node.card * node.width)
    return gain


cdef double walk(Relaxation f, double* x, double damping) except? -1:
    """Move each term once, by `damping` times its best step. It uses up the beliefs.

    Returns the rise in the value, over the temperature.
    """
    cdef const Tree* tree = &f.regions.tree
    cdef Arena scratch = Arena()
    cdef int* visits = scratch.ints(tree.n_nodes, 0)
    cdef double gain = 0
    cdef int k
    with nogil:
        f.value(x)
        for k in range(tree.n_nodes):
            if tree.nodes[k].parent < 0:
                gain += go_round(f, k, visits, x, damping)
    return gain
