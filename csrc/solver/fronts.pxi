# Newton's equations in the clique marginals x, solved by block elimination along the tree:
#
#     minimise  ½ δμ' K δμ + ½ Σ diagonal δx² - ½ γ Σ δx(separator)² / x(separator) - force · δx
#
# over the δx that keep the cliques consistent. K has a block per table row: diag(own) - common 11'.
#
# A front holds a node's live entries. In each column (separator state) the heaviest entry is the
# pivot: it takes up what the others leave of the column's total, so the matrix stays well scaled.
# The pivots stand last, so eliminating the rest leaves a matrix over the separator for the parent.

from libc.stdlib cimport free, malloc

from hints cimport advise_large
from real cimport hot, reals
from pdgfast._core.tree cimport Link, Node, Tree

include "cholesky.pxi"


cdef struct Front:
    Py_ssize_t at, column_at  # its place among all live entries, and all live columns
    Py_ssize_t n, m, ld  # entries, entries that are not pivots, and the matrix's row stride
    int* index  # per link and entry: the table entry, or the child's live column
    real* matrix


cdef struct Pool:
    char* memory
    size_t size, used


cdef struct Fronts:
    Pool pool
    Front* fronts
    Py_ssize_t n, n_columns
    double bytes, cost  # of the factorisation: memory, and nanoseconds
    int* pivot  # per live entry: its column's pivot, within the front
    int* origin  # per live entry: its place in the node's table
    int* row_at  # per table entry: its row's first
    real* x
    real* z
    real* totals  # per live column: x summed
    real* sent  # per live column: the force sent up, and then the change sent down
    real* product  # K times a front's basis


cdef bint reserve(Pool* pool, double size) noexcept nogil:
    """Empty the pool, and let it hold `size` bytes. False if the memory is refused."""
    if size > pool.size:
        free(pool.memory)
        pool.memory = <char*>advise_large(malloc(<size_t>size), <size_t>size)
        pool.size = <size_t>size if pool.memory != NULL else 0
    pool.used = 0
    return pool.memory != NULL


cdef inline void* from_pool(Pool* pool, Py_ssize_t count, size_t size) noexcept nogil:
    cdef size_t at = pool.used + (-(<size_t>pool.memory + pool.used) & 63)
    pool.used = at + count * size
    return pool.memory + at


cdef inline real* pool_reals(Pool* pool, Py_ssize_t count) noexcept nogil:
    return <real*>from_pool(pool, count, sizeof(real))


cdef inline bint is_live(
    const Problem* p, const Node* node, Py_ssize_t e, Py_ssize_t s
) noexcept nogil:
    return not p.has_zeros or (
        p.passes.mass[node.separator_at + s] > 0
        and p.cliques[node.at + e * node.width + s] > -INFINITY
    )


cdef void find_live(Problem* p) noexcept nogil:
    """Prepare `is_live`. This overwrites the separators' masses."""
    if p.has_zeros:
        max_upward(&p.passes, p.mask, p.cliques)
        reachable(&p.passes, p.cliques, p.buffer)


cdef void count_live(const Problem* p, const Node* node, Front* front) noexcept nogil:
    cdef Py_ssize_t e, s, n
    front.n, front.m = node.card * node.width, (node.card - 1) * node.width
    if p.has_zeros:
        front.n = front.m = 0
        for s in range(node.width):
            n = 0
            for e in range(node.card):
                n += is_live(p, node, e, s)
            front.n += n
            front.m += max(n - 1, 0)
    front.ld = padded(front.n)


cdef inline Py_ssize_t link_rows(const Node* node, int j, const Front* front) noexcept nogil:
    return node.links[j].size if j < node.n_tables else front.n


cdef void measure_fronts(Fronts* f, Problem* p) noexcept nogil:
    """Estimate the memory and the time of an interior-point step."""
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef Front front
    cdef double n, rest, product = 0, reals = 0, indices = p.n + 2.0 * tree.clique_entries
    cdef int k, j
    find_live(p)
    f.cost = 15 * p.n
    for k in range(tree.n_nodes):
        node = tree.nodes + k
        count_live(p, node, &front)
        n, rest = front.n, front.n - front.m
        f.cost += (n * n * n - rest * rest * rest) / 100 + n * n * (0.6 + 0.25 * node.n_links)
        f.cost += 250 + n * (50 + 6 * node.n_links)
        reals += (n + TILE) * front.ld + 8 * n + 32
        indices += n * (node.n_links + 2) + 32
        for j in range(node.n_links):
            product = max(product, <double>link_rows(node, j, &front) * front.ld)
    f.bytes = (reals + product) * sizeof(real) + indices * sizeof(int) + 2048
    f.bytes += tree.n_nodes * sizeof(Front)


cdef void index_link(const Node* node, const Link* link, int* index) noexcept nogil:
    """For each entry of the node's table, the link's entry."""
    cdef Py_ssize_t b, i, m, j, place, small
    for b in range(node.n_blocks):
        for i in range(link.n_base):
            small = link.at + link.outer[b] + link.own[i]
            for m in range(link.n_rest):
                for j in range(link.keep * link.drop):
                    place = link.base[i] + link.rest[m] + j
                    if node.n_blocks > 1:
                        place = place // node.span * node.width + b * node.span + place % node.span
                    index[place] = small + (j if link.keep > 1 else 0)


cdef void fill_front(Fronts* f, Problem* p, int k, int* column_of, int* index) noexcept nogil:
    cdef const Node* node = p.passes.tree.nodes + k
    cdef Front* front = f.fronts + k
    cdef Py_ssize_t e, s, a = 0, pivot = front.m, place
    cdef bint first
    cdef int j
    for s in range(node.width):
        first = True
        for e in range(node.card):
            if is_live(p, node, e, s):
                place = front.at + (pivot if first else a)
                f.origin[place], f.pivot[place] = e * node.width + s, pivot
                a += not first
                first = False
        column_of[node.separator_at + s] = front.column_at + pivot - front.m
        pivot += not first
    for j in range(node.n_links):
        index_link(node, node.links + j, index)
        for a in range(front.n):
            place = index[f.origin[front.at + a]]
            front.index[j * front.n + a] = place if j < node.n_tables else column_of[place]


cdef bint build_fronts(Fronts* f, Problem* p) noexcept nogil:
    """Lay out what `measure_fronts` counted. False if the memory is refused."""
    cdef const Tree* tree = p.passes.tree
    cdef Pool* pool = &f.pool
    cdef Front* front
    cdef Py_ssize_t i, product = 0
    cdef int k, j
    if not reserve(pool, f.bytes):
        return False
    f.n = f.n_columns = 0
    find_live(p)
    f.fronts = <Front*>from_pool(pool, tree.n_nodes, sizeof(Front))
    for k in range(tree.n_nodes):
        front = f.fronts + k
        count_live(p, tree.nodes + k, front)
        front.at, front.column_at = f.n, f.n_columns
        front.index = <int*>from_pool(pool, front.n * tree.nodes[k].n_links, sizeof(int))
        front.matrix = pool_reals(pool, (front.n + TILE) * front.ld)
        f.n += front.n
        f.n_columns += front.n - front.m
        for j in range(tree.nodes[k].n_links):
            product = max(product, link_rows(tree.nodes + k, j, front) * front.ld)
    f.pivot = <int*>from_pool(pool, f.n, sizeof(int))
    f.origin = <int*>from_pool(pool, f.n, sizeof(int))
    f.row_at = <int*>from_pool(pool, p.n, sizeof(int))
    f.x, f.z, f.product = pool_reals(pool, f.n), pool_reals(pool, f.n), pool_reals(pool, product)
    f.totals, f.sent = pool_reals(pool, f.n_columns), pool_reals(pool, f.n_columns)
    cdef int* scratch = <int*>from_pool(pool, 2 * tree.clique_entries, sizeof(int))
    for k in range(tree.n_nodes):
        fill_front(f, p, k, scratch, scratch + tree.clique_entries)
    for j in range(p.n_terms):
        for i in range(p.rows[j].size):
            f.row_at[p.rows[j].at + i] = p.rows[j].at + i - <int>i % <int>p.rows[j].width
    return True


cdef inline void send_down(
    const Node* node, const Front* front, const real* values, real* tables, real* columns
) noexcept nogil:
    cdef const int* index
    cdef real* target
    cdef Py_ssize_t a
    cdef int j
    for j in range(node.n_links):
        index, target = front.index + j * front.n, tables if j < node.n_tables else columns
        for a in range(front.n):
            target[index[a]] += values[a]


cdef hot settle_masses(Fronts* f, Problem* p) noexcept nogil:
    """Choose the pivots, scale each column of x to the total that its parent gives it, and sum."""
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef const Front* front
    cdef const int* pivot
    cdef real* x
    cdef real* z
    cdef real* sums
    cdef int* index
    cdef int* origin
    cdef Py_ssize_t a, b
    cdef int k, j
    clear(p.mass, p.n)
    clear(f.totals, f.n_columns)
    clear(f.sent, f.n_columns)
    for k in range(tree.n_nodes - 1, -1, -1):
        node, front = tree.nodes + k, f.fronts + k
        x, z = f.x + front.at, f.z + front.at
        pivot, origin = f.pivot + front.at, f.origin + front.at
        for a in range(front.m):
            b = pivot[a]
            if x[a] > x[b]:
                x[a], x[b], z[a], z[b] = x[b], x[a], z[b], z[a]
                origin[a], origin[b] = origin[b], origin[a]
                for j in range(node.n_links):
                    index = front.index + j * front.n
                    index[a], index[b] = index[b], index[a]
        if node.parent < 0:
            f.totals[front.column_at] = 1
        sums = f.sent + front.column_at
        for a in range(front.n):
            sums[pivot[a] - front.m] += x[a]
        for a in range(front.n - front.m):
            sums[a] = f.totals[front.column_at + a] / sums[a]
        for a in range(front.n):
            x[a] *= sums[pivot[a] - front.m]
        send_down(node, front, x, p.mass, f.totals)


cdef inline void add_link(
    const Fronts* f, const Front* front, const int* index, Py_ssize_t first
) noexcept nogil:
    """Add the rows of `product` that each entry picks, less those that its pivot picks."""
    cdef Py_ssize_t a, b, ld = front.ld
    cdef reals row, own, other
    for a in range(front.n):
        row, own = front.matrix + a * ld, f.product + (index[a] - first) * ld
        if a < front.m:
            other = f.product + (index[f.pivot[front.at + a]] - first) * ld
            for b in range(a // LANES * LANES, ld):
                row[b] += own[b] - other[b]
        else:
            for b in range(a // LANES * LANES, ld):
                row[b] += own[b]


cdef inline void add_table(
    const Fronts* f, const Front* front, const int* index, const Rows* rows,
    const real* own, const real* common,
) noexcept nogil:
    cdef Py_ssize_t b, t, i, j, ld = front.ld
    cdef real* product = f.product
    clear(product, rows.size * ld)
    for b in range(front.n):
        i, j = index[b], index[f.pivot[front.at + b]]
        if b >= front.m or f.row_at[i] != f.row_at[j]:
            for t in range(rows.width):
                product[(f.row_at[i] - rows.at + t) * ld + b] = -common[i]
            for t in range(rows.width * (b < front.m)):
                product[(f.row_at[j] - rows.at + t) * ld + b] = common[j]
        product[(i - rows.at) * ld + b] += own[i]
        if b < front.m:
            product[(j - rows.at) * ld + b] -= own[j]
    add_link(f, front, index, rows.at)


cdef inline void add_child(
    const Fronts* f, const Front* front, const int* index, const Front* child
) noexcept nogil:
    cdef real* schur = child.matrix + child.m * (child.ld + 1)
    cdef const int* pivot = f.pivot + front.at
    cdef const real* row
    cdef real* product
    cdef Py_ssize_t i, b
    for i in range(child.n - child.m):
        for b in range(i):
            schur[i * child.ld + b] = schur[b * child.ld + i]
        row, product = schur + i * child.ld, f.product + i * front.ld
        for b in range(front.m, front.n):
            product[b] = row[index[b] - child.column_at]
        for b in range(front.m):
            product[b] = row[index[b] - child.column_at] - product[pivot[b]]
        for b in range(front.n, front.ld):
            product[b] = 0
    add_link(f, front, index, child.column_at)


cdef inline void add_diagonal(const Fronts* f, const Front* front, real gamma) noexcept nogil:
    """The entries' own curvature (z + γ)/x, less γ/total for each column."""
    cdef const real* x = f.x + front.at
    cdef const real* z = f.z + front.at
    cdef const int* pivot = f.pivot + front.at
    cdef real* row
    cdef real shared
    cdef Py_ssize_t a, b
    for a in range(front.n):
        row = front.matrix + a * front.ld
        row[a] += (z[a] + gamma) / x[a]
        if a >= front.m:
            row[a] -= gamma / f.totals[front.column_at + a - front.m]
            continue
        shared, b = (z[pivot[a]] + gamma) / x[pivot[a]], a
        row[pivot[a]] -= shared
        while b < front.m and pivot[b] == pivot[a]:
            row[b] += shared
            b += 1


cdef hot factorise_front(
    Fronts* f, const Problem* p, int k, const real* own, const real* common, real gamma
) noexcept nogil:
    cdef const Node* node = p.passes.tree.nodes + k
    cdef const Front* front = f.fronts + k
    cdef int j, source
    clear(front.matrix, (front.n + TILE) * front.ld)
    for j in range(node.n_links):
        source = node.links[j].source
        if j >= node.n_tables:
            add_child(f, front, front.index + j * front.n, f.fronts + source)
        elif p.rows[source].width > 1:
            add_table(f, front, front.index + j * front.n, p.rows + source, own, common)
    add_diagonal(f, front, gamma)
    factorise(front.matrix, front.ld, front.n, front.m)


cdef hot solve_fronts(
    Fronts* f, const Problem* p, const real* table_force, real* change, real* mass_change
) noexcept nogil:
    """`change` comes as the force on each live entry, and leaves as δx."""
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef const Front* front
    cdef const int* index
    cdef const int* pivot
    cdef const real* source
    cdef real* y
    cdef real mean
    cdef Py_ssize_t a
    cdef int k, j
    for k in range(tree.n_nodes):
        node, front = tree.nodes + k, f.fronts + k
        y, pivot = change + front.at, f.pivot + front.at
        for j in range(node.n_links):
            index, source = front.index + j * front.n, table_force if j < node.n_tables else f.sent
            for a in range(front.n):
                y[a] += source[index[a]]
        for a in range(front.m):
            y[a] -= y[pivot[a]]
        substitute_forward(front.matrix, front.ld, front.n, front.m, y)
        mean = dot(y + front.m, f.totals + front.column_at, front.n - front.m)
        for a in range(front.n - front.m):  # a constant force does nothing, but costs precision
            f.sent[front.column_at + a] = y[front.m + a] - mean
    clear(f.sent, f.n_columns)
    clear(mass_change, p.n)
    for k in range(tree.n_nodes - 1, -1, -1):
        front = f.fronts + k
        y, pivot = change + front.at, f.pivot + front.at
        for a in range(front.n - front.m):
            y[front.m + a] = f.sent[front.column_at + a]
        substitute_back(front.matrix, front.ld, front.n, front.m, y)
        for a in range(front.m):
            y[pivot[a]] -= y[a]
        send_down(tree.nodes + k, front, y, mass_change, f.sent)
