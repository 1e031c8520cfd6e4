"""Bucket elimination of one pattern of missing cells in a network, planned in microseconds.

The observed cells cut a wide network into narrow components. The order is close to smallest
clique first: each pass eliminates the variables whose cliques are within a limit, which then grows.
"""

from scopes cimport place_axes

cdef enum:
    MAX_AXES = 32  # of at least two states each, so more than any clique that is accepted
    FIRST_LIMIT = 8
    GROWTH = 2
    MAX_TERMS = 1 << 24  # more than any pool can index


cdef inline void* take(Buckets* plan, Py_ssize_t size) noexcept nogil:
    """Bytes from the pool, or NULL."""
    size += -size & 7
    if size > plan.pool + plan.pool_size - plan.unused:
        return NULL
    plan.unused += size
    return plan.unused - size


cdef inline Factor* new_factor(
    Buckets* plan, int table, const int* axes, int n_axes, int size, int n_terms
) noexcept nogil:
    """A factor with room for its indices, or NULL."""
    cdef Factor* f = plan.factors + plan.n_factors
    cdef Py_ssize_t terms = size * <Py_ssize_t>n_terms
    cdef int i
    f.axes = <int*>take(plan, (n_axes + terms * (1 + (table < 0))) * sizeof(int))
    if f.axes == NULL or size > plan.max_entries - plan.n_entries:
        return NULL
    f.table, f.n_axes, f.size, f.n_terms, f.at = table, n_axes, size, n_terms, plan.n_entries
    f.in_a, f.in_b = f.axes + n_axes, f.axes + n_axes + terms
    f.parent, f.wanted, f.n_open = NULL, False, 0
    for i in range(n_axes):
        f.axes[i] = axes[i]
    plan.n_factors += 1
    plan.n_entries += size
    return f


cdef inline bint enlist(Buckets* plan, int v, Factor* f, int stride) noexcept nogil:
    cdef Member* member = <Member*>take(plan, sizeof(Member))
    if member == NULL:
        return False
    member[0] = Member(f, plan.variables[v].members, stride)
    plan.variables[v].members, plan.variables[v].clique = member, 0
    return True


cdef bint slice_table(Buckets* plan, int j) noexcept nogil:
    cdef const Scopes* scopes = plan.scopes
    cdef int axes[MAX_AXES]
    cdef int n = 0, size = 1, stride = 1, i, v
    for i in range(scopes.starts[j], scopes.starts[j + 1]):
        v = axes[n] = scopes.members[i]
        n += plan.variables[v].free
        size *= 1 + plan.variables[v].free * (scopes.cards[v] - 1)
    cdef Factor* f = new_factor(plan, j, axes, n, size, 1)
    if f == NULL:
        return False
    f.wanted = True
    if plan.network:
        v = scopes.members[scopes.starts[j]]
        plan.variables[v].family, f.wanted = f, plan.is_target[v]
    for i in range(scopes.starts[j + 1] - 1, scopes.starts[j] - 1, -1):
        v = scopes.members[i]
        if plan.variables[v].free or plan.is_target[v]:
            if not enlist(plan, v, f, stride):
                return False
            if not plan.variables[v].free:
                f.wanted = plan.retracts = True
        plan.strides[v] = stride
        stride *= scopes.cards[v]
    place_axes(f.in_a, axes, n, scopes.cards, plan.strides)
    for i in range(scopes.starts[j], scopes.starts[j + 1]):
        plan.strides[scopes.members[i]] = 0
    return True


cdef int clique_size(Buckets* plan, int v, int mark) noexcept nogil:
    """Also drops the factors that have been used from the variable's list."""
    cdef Member** link = &plan.variables[v].members
    cdef const Factor* f
    cdef Py_ssize_t size = 1
    cdef int i, u
    while link[0] != NULL:
        f = link[0].factor
        if f.parent != NULL:
            link[0] = link[0].next
            continue
        for i in range(f.n_axes):
            u = f.axes[i]
            size *= 1 + (plan.variables[u].mark != mark) * (plan.scopes.cards[u] - 1)
            plan.variables[u].mark = mark
        size = min(size, <Py_ssize_t>MAX_TERMS + 1)
        link = &link[0].next
    return <int>size


cdef inline void place(
    Buckets* plan, int* offsets, const Factor* f, const int* axes, int n_axes
) noexcept nogil:
    """Where each joint state of `axes` lies in `f`."""
    cdef int stride = 1, i
    for i in range(f.n_axes - 1, -1, -1):
        plan.strides[f.axes[i]] = stride
        stride *= plan.scopes.cards[f.axes[i]]
    place_axes(offsets, axes, n_axes, plan.scopes.cards, plan.strides)
    for i in range(f.n_axes):
        plan.strides[f.axes[i]] = 0


cdef Factor* multiply(Buckets* plan, Factor* a, Factor* b, int v, bint sum_out) noexcept nogil:
    """The product, with v as its last axis or summed out."""
    cdef int axes[MAX_AXES + 1]
    cdef const int* cards = plan.scopes.cards
    cdef int n = 0, size = 1, i, u
    plan.strides[v] = 1
    for i in range(b.n_axes + a.n_axes):
        u = axes[n] = b.axes[i] if i < b.n_axes else a.axes[i - b.n_axes]
        n += 1 - plan.strides[u]
        plan.strides[u] = 1
    for i in range(n):
        size *= cards[axes[i]]
        plan.strides[axes[i]] = 0
    axes[n], plan.strides[v] = v, 0
    cdef int n_terms = cards[v] if sum_out else 1
    cdef Factor* f = new_factor(
        plan, -1, axes, n + 1 - sum_out, size if sum_out else size * cards[v], n_terms
    )
    if f != NULL:
        place(plan, f.in_a, a, axes, n + 1)
        place(plan, f.in_b, b, axes, n + 1)
        f.a, f.b, f.wanted = a, b, a.wanted or b.wanted
        a.parent = b.parent = f
    return f


cdef bint eliminate(Buckets* plan, int v) noexcept nogil:
    """Multiply the variable's factors, smallest first. Its list has no used ones."""
    cdef Factor** inputs = plan.inputs
    cdef const Member* member = plan.variables[v].members
    cdef int n = 0, i
    while member != NULL:
        i = n
        while i and inputs[i - 1].size > member.factor.size:
            inputs[i] = inputs[i - 1]
            i -= 1
        inputs[i], member, n = member.factor, member.next, n + 1
    cdef Factor* f = inputs[0] if n > 1 else plan.factors
    for i in range(n > 1, n):
        f = multiply(plan, f, inputs[i], v, i == n - 1)
        if f == NULL:
            return False
    for i in range(f.n_axes):
        if not enlist(plan, f.axes[i], f, 0):
            return False
    return True


cdef bint plan_buckets(Buckets* plan, const int* matters) noexcept nogil:
    """Plan for the variables' `free` flags. False if room or a variable's table is lacking."""
    cdef const Scopes* scopes = plan.scopes
    cdef Variable* x
    cdef Factor* f
    cdef int n_waiting = 0, limit = FIRST_LIMIT, mark = 0, kept, i, v
    plan.unused, plan.n_factors, plan.n_entries, plan.retracts = plan.pool, 0, 0, False
    new_factor(plan, -1, NULL, 0, 1, 0)
    for v in range(scopes.n_variables):
        x = plan.variables + v
        x.members, x.family, x.mark, plan.strides[v] = NULL, NULL, 0, 0
    for i in range(scopes.n_tables - 1, -1, -1):
        if plan.network:
            v = plan.waiting[n_waiting] = scopes.members[scopes.starts[i]]
            n_waiting += plan.variables[v].free
            if not matters[v]:
                continue
        if not slice_table(plan, i):
            return False
    if not plan.network:
        for v in range(scopes.n_variables):
            plan.waiting[n_waiting] = v
            n_waiting += plan.variables[v].free
            if plan.variables[v].free and plan.variables[v].members == NULL:
                return False
    while n_waiting:
        kept = 0
        for i in range(n_waiting):
            v = plan.waiting[i]
            x = plan.variables + v
            if not x.clique:
                mark += 1
                x.clique = clique_size(plan, v, mark)
            if x.clique > limit:
                plan.waiting[kept] = v
                kept += 1
            elif not eliminate(plan, v):
                return False
        n_waiting, limit = kept, limit * GROWTH
        if limit > MAX_TERMS:
            return False
    for i in range(plan.n_factors - 1, 0, -1):
        f = plan.factors + i
        f.root = f if f.parent == NULL else f.parent.root
    return True
