# The covariance pass over only the clique entries that have mass.
#
# At a low temperature most of a large clique is negligible. Each separator state that is kept keeps
# its likeliest entry, so the pass is exact for a distribution that differs from μ only negligibly.

from libc.limits cimport INT_MAX

cdef double SPARSE_SHARE = 0.25  # of the entries, above which the full pass is faster
cdef double SPARSE_PASS = 2e4  # nanoseconds; a cheaper full pass is not worth the bookkeeping


cdef struct Support:
    Py_ssize_t* ends  # per node: where its entries end; the root's come first
    int* column  # per entry: its separator state, counted within the node
    int* index  # per entry and link: the table entry, or the child's separator entry
    real* conditional
    real* mass
    real* deviation
    int* places  # per link of one node: the same for each entry of a block
    Py_ssize_t room, index_room, n_indices


cdef bint reserve_support(Support* s, const Problem* p, Pool* pool) noexcept nogil:
    """False if the tree is too small to gain, or the memory is not to be had."""
    cdef const Tree* tree = p.passes.tree
    cdef Py_ssize_t places = 0
    cdef int k
    for k in range(tree.n_nodes):
        places = max(places, <Py_ssize_t>tree.nodes[k].n_links * tree.block_size)
    s.room = <Py_ssize_t>(SPARSE_SHARE * tree.clique_entries)
    s.index_room = <Py_ssize_t>(SPARSE_SHARE * tree.link_work)
    cdef double size = (s.room + s.index_room + places) * <double>sizeof(int) + 1024
    size += 3.0 * s.room * sizeof(real) + tree.n_nodes * sizeof(Py_ssize_t)
    if tree.separator_entries + tree.table_entries > INT_MAX:
        return False
    if p.pass_cost < SPARSE_PASS or size > p.job.settings.spare_memory or not reserve(pool, size):
        return False
    s.ends = <Py_ssize_t*>from_pool(pool, tree.n_nodes, sizeof(Py_ssize_t))
    s.column = <int*>from_pool(pool, s.room, sizeof(int))
    s.index = <int*>from_pool(pool, s.index_room, sizeof(int))
    s.places = <int*>from_pool(pool, places, sizeof(int))
    s.conditional, s.mass = pool_reals(pool, s.room), pool_reals(pool, s.room)
    s.deviation = pool_reals(pool, s.room)
    return True


cdef bint keep_column(
    Support* s, Passes* p, const Node* node, int state, real least, Py_ssize_t* n
) noexcept nogil:
    """List a separator state's entries of more than `least` mass. False if there is no room."""
    cdef const real* conditional = p.conditional + node.at + state
    cdef real mass = p.shift[node.separator_at + state], top = 0, total = 0
    cdef int block = state // node.span, place, entry, j
    cdef Py_ssize_t e
    for e in range(node.card):
        top = fmax(top, conditional[e * node.width])
    least = fmin(least / mass, top)
    for e in range(node.card):
        total += conditional[e * node.width] if conditional[e * node.width] >= least else 0
    for e in range(node.card * (top > 0)):
        if conditional[e * node.width] < least:
            continue
        if n[0] == s.room or s.n_indices + node.n_links > s.index_room:
            return False
        s.column[n[0]], s.conditional[n[0]] = state, conditional[e * node.width] / total
        s.mass[n[0]] = mass * s.conditional[n[0]]
        place = e * node.span + state - block * node.span
        for j in range(node.n_links):
            entry = s.places[j * p.tree.block_size + place] + node.links[j].outer[block]
            s.index[s.n_indices] = entry
            if j >= node.n_tables:
                p.shift[entry] += s.mass[n[0]]
            s.n_indices += 1
        n[0] += 1
    return True


cdef bint find_support(Support* s, Passes* p, real least) noexcept nogil:
    """List the entries of the calibrated μ. False if too many have more than `least` mass."""
    cdef const Tree* tree = p.tree
    cdef Node block
    cdef const Node* node
    cdef Py_ssize_t n = 0
    cdef int k, j, state
    s.n_indices = 0
    clear(p.shift, tree.separator_entries)  # here, the separators' masses in what is kept
    for k in range(tree.n_nodes - 1, -1, -1):
        node, block = tree.nodes + k, tree.nodes[k]
        block.n_blocks = 1
        for j in range(node.n_links):
            index_link(&block, node.links + j, s.places + j * tree.block_size)
        if node.parent < 0:
            p.shift[node.separator_at] = 1
        for state in range(node.width):
            if p.shift[node.separator_at + state] > 0:
                if not keep_column(s, p, node, state, least, &n):
                    return False
        s.ends[k] = n
    return True


cdef void sparse_covariance(
    const Support* s, Passes* p, const real* tables, real* out
) noexcept nogil:
    cdef const Tree* tree = p.tree
    cdef const Node* node
    cdef const int* index = s.index + s.n_indices
    cdef real* mean
    cdef real* shift
    cdef real value
    cdef Py_ssize_t a, first
    cdef int k, j
    for k in range(tree.n_nodes):
        node, first = tree.nodes + k, s.ends[k + 1] if k + 1 < tree.n_nodes else 0
        mean, shift = p.message + node.separator_at, p.shift + node.separator_at
        for a in range(first, s.ends[k]):
            mean[s.column[a]] = shift[s.column[a]] = 0
        for a in range(s.ends[k] - 1, first - 1, -1):
            index, value = index - node.n_links, 0
            for j in range(node.n_tables):
                value += tables[index[j]]
            for j in range(node.n_tables, node.n_links):
                value += p.message[index[j]]
            s.deviation[a] = value
            mean[s.column[a]] += s.conditional[a] * value
    clear(out, tree.table_entries)
    for k in range(tree.n_nodes - 1, -1, -1):
        node, first = tree.nodes + k, s.ends[k + 1] if k + 1 < tree.n_nodes else 0
        mean, shift = p.message + node.separator_at, p.shift + node.separator_at
        for a in range(first, s.ends[k]):
            value = s.mass[a] * (s.deviation[a] - mean[s.column[a]])
            value += s.conditional[a] * shift[s.column[a]]
            for j in range(node.n_tables):
                out[index[j]] += value
            for j in range(node.n_tables, node.n_links):
                p.shift[index[j]] += value
            index += node.n_links
