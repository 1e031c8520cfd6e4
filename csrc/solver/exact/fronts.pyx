"""Laying out, factorising and solving the fronts."""

from cholesky cimport BAND, TILE, factorise_band, row_stride, substitute_back, substitute_forward
from links cimport index_link
from pdgfast._core.monitor cimport halts
from pdgfast._core.policy cimport front_time, table_time
from pdgfast._core.stack cimport Top, push
from pdgfast._core.tree cimport Node, Tree
from real cimport LANES, MODELS, SLOWDOWN, clear, dot, hot, reals

from .objective cimport Table, push_vector

# By how much an entry must outweigh its pivot to replace it. A change spoils the factors, which the
# limit uses once more, so rounding must not bring one about between tied entries.
cdef double HEAVIER = 1.37
cdef enum:
    ENTRY_REALS = 10  # that the fronts and a method on them keep for a live entry


cdef inline bint is_live(
    const Objective* o, const Node* node, Py_ssize_t e, Py_ssize_t s
) noexcept nogil:
    return o.live == NULL or o.live[node.at + e * node.width + s]


cdef void count_live(const Objective* o, const Node* node, Front* front) noexcept nogil:
    cdef Py_ssize_t e, s, n
    front.n, front.m = node.card * node.width, (node.card - 1) * node.width
    if o.live != NULL:
        front.n = front.m = 0
        for s in range(node.width):
            n = 0
            for e in range(node.card):
                n += is_live(o, node, e, s)
            front.n += n
            front.m += max(n - 1, 0)
    front.ld = row_stride(front.n)


cdef inline Py_ssize_t product_size(const Node* node, const Front* front) noexcept nogil:
    cdef Py_ssize_t rows = front.n if node.n_links > node.n_tables else 0
    cdef int j
    for j in range(node.n_tables):
        rows = max(rows, node.links[j].size)
    return rows * front.ld


cdef StepCost measure_fronts(const Objective* o) noexcept nogil:
    cdef const Node* node
    cdef Front front
    cdef StepCost cost = StepCost(0, table_time(o.n), 0, 0, False)
    cdef double product = 0, numbers = 0
    cdef int k
    for k in range(o.tree.n_nodes):
        node = o.tree.nodes + k
        count_live(o, node, &front)
        cost.time += front_time(front.n, front.m, node.n_links)
        cost.entries += front.n
        cost.indices += <double>front.n * node.n_links
        numbers += <double>(front.n + TILE) * front.ld + 64
        product = max(product, <double>product_size(node, &front))
    cost.bytes = (numbers + product + ENTRY_REALS * cost.entries) * sizeof(real)
    cost.bytes += (o.n + cost.indices + 3 * cost.entries + 2 * o.tree.clique_entries) * sizeof(int)
    return cost


cdef void fill_front(Fronts* f, int k, int* column_of, int* index) noexcept nogil:
    cdef const Node* node = f.o.tree.nodes + k
    cdef Front* front = f.fronts + k
    cdef Py_ssize_t e, s, a = 0, pivot = front.m, place
    cdef bint first
    cdef int j
    for s in range(node.width):
        first = True
        for e in range(node.card):
            if is_live(f.o, node, e, s):
                place = front.at + (pivot if first else a)
                f.origin[place], f.pivot[place] = e * node.width + s, pivot
                f.column[place] = front.column_at + pivot - front.m
                a += not first
                first = False
        column_of[node.separator_at + s] = front.column_at + pivot - front.m
        pivot += not first
    for j in range(node.n_links):
        index_link(node, node.links + j, index)
        for a in range(front.n):
            place = index[f.origin[front.at + a]]
            front.index[j * front.n + a] = place if j < node.n_tables else column_of[place]


cdef void open_fronts(Fronts* f, const Objective* o, Stack* stack, bint matrices) noexcept nogil:
    cdef const Tree* tree = o.tree
    cdef const Table* table
    cdef Front* front
    cdef Py_ssize_t i, product = 0
    cdef int k
    f.o, f.n, f.n_columns, f.matrices = o, 0, 0, matrices
    f.fronts = <Front*>push(stack, tree.n_nodes, sizeof(Front))
    if stack.exhausted:
        return
    for k in range(tree.n_nodes):
        front = f.fronts + k
        count_live(o, tree.nodes + k, front)
        front.at, front.column_at = f.n, f.n_columns
        front.index = <int*>push(stack, front.n * tree.nodes[k].n_links, sizeof(int))
        if matrices:
            front.matrix = <real*>push(stack, (front.n + TILE) * front.ld, sizeof(real))
            product = max(product, product_size(tree.nodes + k, front))
        f.n += front.n
        f.n_columns += front.n - front.m
    f.row_at, f.pivot = <int*>push(stack, o.n, sizeof(int)), <int*>push(stack, f.n, sizeof(int))
    f.column, f.origin = <int*>push(stack, f.n, sizeof(int)), <int*>push(stack, f.n, sizeof(int))
    f.x, f.z = <real*>push(stack, f.n, sizeof(real)), <real*>push(stack, f.n, sizeof(real))
    f.totals = <real*>push(stack, f.n_columns, sizeof(real))
    f.sums = <real*>push(stack, f.n_columns, sizeof(real))
    f.product = <real*>push(stack, product, sizeof(real))
    cdef Top top = stack.top
    cdef int* scratch = <int*>push(stack, 2 * tree.clique_entries, sizeof(int))
    if stack.exhausted:
        return
    for k in range(tree.n_nodes):
        fill_front(f, k, scratch, scratch + tree.clique_entries)
    stack.top = top
    for k in range(o.n_tables):
        table = o.tables + k
        for i in range(table.size):
            f.row_at[table.at + i] = table.at + i - <int>i % <int>table.width


cdef Step push_step(const Fronts* f, Stack* stack) noexcept nogil:
    cdef real* dx = <real*>push(stack, f.n + TILE, sizeof(real))
    if dx != NULL:
        clear(dx + f.n, TILE)
    return Step(dx, <real*>push(stack, f.n_columns, sizeof(real)), push_vector(stack, f.o))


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


cdef void settle_masses(Fronts* f, real* mass) noexcept nogil:
    """Choose the pivots, scale each column of x to the total that its parent gives it, and sum."""
    cdef const Tree* tree = f.o.tree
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
    clear(mass, f.o.n)
    clear(f.totals, f.n_columns)
    clear(f.sums, f.n_columns)
    for k in range(tree.n_nodes - 1, -1, -1):
        node, front = tree.nodes + k, f.fronts + k
        x, z = f.x + front.at, f.z + front.at
        pivot, origin = f.pivot + front.at, f.origin + front.at
        for a in range(front.m):
            b = pivot[a]
            if MODELS == 1 and f.matrices and x[a] > HEAVIER * x[b]:
                x[a], x[b], z[a], z[b] = x[b], x[a], z[b], z[a]
                origin[a], origin[b] = origin[b], origin[a]
                for j in range(node.n_links):
                    index = front.index + j * front.n
                    index[a], index[b] = index[b], index[a]
        if node.parent < 0:
            f.totals[front.column_at] = 1
        sums = f.sums + front.column_at
        for a in range(front.n):
            sums[pivot[a] - front.m] += x[a]
        for a in range(front.n - front.m):
            sums[a] = f.totals[front.column_at + a] / sums[a]
        for a in range(front.n):
            x[a] *= sums[pivot[a] - front.m]
        send_down(node, front, x, mass, f.totals)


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
    const Fronts* f, const Front* front, const int* index, const Table* table,
    const real* own, const real* common,
) noexcept nogil:
    cdef Py_ssize_t b, t, i, j, ld = front.ld
    cdef real* product = f.product
    clear(product, table.size * ld)
    for b in range(front.n):
        i, j = index[b], index[f.pivot[front.at + b]]
        if b >= front.m or f.row_at[i] != f.row_at[j]:
            for t in range(table.width):
                product[(f.row_at[i] - table.at + t) * ld + b] = -common[i]
            if b < front.m:
                for t in range(table.width):
                    product[(f.row_at[j] - table.at + t) * ld + b] = common[j]
        product[(i - table.at) * ld + b] += own[i]
        if b < front.m:
            product[(j - table.at) * ld + b] -= own[j]
    add_link(f, front, index, table.at)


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


cdef inline void add_diagonal(const Fronts* f, const Front* front, real g) noexcept nogil:
    """The entries' own curvature (z + g)/x, less g/total for each column."""
    cdef const real* x = f.x + front.at
    cdef const real* z = f.z + front.at
    cdef const int* pivot = f.pivot + front.at
    cdef real* row
    cdef real shared
    cdef Py_ssize_t a, b
    for a in range(front.n):
        row = front.matrix + a * front.ld
        row[a] += (z[a] + g) / x[a]
        if a >= front.m:
            row[a] -= g / f.totals[front.column_at + a - front.m]
            continue
        shared, b = (z[pivot[a]] + g) / x[pivot[a]], a
        row[pivot[a]] -= shared
        while b < front.m and pivot[b] == pivot[a]:
            row[b] += shared
            b += 1


cdef hot assemble(Fronts* f, int k, const real* own, const real* common, real g) noexcept nogil:
    cdef const Node* node = f.o.tree.nodes + k
    cdef const Front* front = f.fronts + k
    cdef int j, source
    clear(front.matrix, (front.n + TILE) * front.ld)
    for j in range(node.n_links):
        source = node.links[j].source
        if j >= node.n_tables:
            add_child(f, front, front.index + j * front.n, f.fronts + source)
        elif f.o.tables[source].width > 1:
            add_table(f, front, front.index + j * front.n, f.o.tables + source, own, common)
    add_diagonal(f, front, g)


cdef hot factorise_from(const Front* front, Py_ssize_t band) noexcept nogil:
    factorise_band(front.matrix, front.ld, front.n, front.m, band)


cdef bint factorise_fronts(
    Fronts* f, const real* own, const real* common, real g, Monitor* monitor
) noexcept nogil:
    """False if the monitor has ended it."""
    cdef const Front* front
    cdef Py_ssize_t band
    cdef int k
    for k in range(f.o.tree.n_nodes):
        front = f.fronts + k
        assemble(f, k, own, common, g)
        for band in range((front.n + BAND - 1) // BAND):
            factorise_from(front, band * BAND)
            if front.n > BAND or k % BAND == 0:
                if halts(monitor, SLOWDOWN * (front.n * front.n + 1000)):
                    return False
    return True


cdef void solve_fronts(const Fronts* f, const real* table_force, Step step) noexcept nogil:
    """`step.dx` comes in as the force on each live entry."""
    cdef const Tree* tree = f.o.tree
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
        y, pivot = step.dx + front.at, f.pivot + front.at
        for j in range(node.n_links):
            index, source = front.index + j * front.n, table_force if j < node.n_tables else f.sums
            for a in range(front.n):
                y[a] += source[index[a]]
        for a in range(front.m):
            y[a] -= y[pivot[a]]
        substitute_forward(front.matrix, front.ld, front.n, front.m, y)
        mean = dot(y + front.m, f.totals + front.column_at, front.n - front.m)
        for a in range(front.n - front.m):  # a constant force does nothing, but costs precision
            f.sums[front.column_at + a] = y[front.m + a] - mean
    clear(step.dtotals, f.n_columns)
    clear(step.dmass, f.o.n)
    for k in range(tree.n_nodes - 1, -1, -1):
        front = f.fronts + k
        y, pivot = step.dx + front.at, f.pivot + front.at
        for a in range(front.n - front.m):
            y[front.m + a] = step.dtotals[front.column_at + a]
        substitute_back(front.matrix, front.ld, front.n, front.m, y)
        for a in range(front.m):
            y[pivot[a]] -= y[a]
        send_down(tree.nodes + k, front, y, step.dmass, step.dtotals)
