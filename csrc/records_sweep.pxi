# Sum-product for a group of records. With λ the indicator of a record's cell, each node sends
#
#   m(s) = Σ_e λ(e) Π_j input_j(e, s)        inputs: its tables, soft evidence, children's messages
#
# and the last message is Z. The same steps, differentiated in reverse and with no division, give
#
#   ∂Z/∂λ(e) = P(the variable is e, and the record's other cells)
#   table(i) ∂Z/∂table(i) / Z = the expected count of entry i
#
# In a network, a variable that does not matter to a record is held in state 0 and its table reads
# 1. That, and an observed cell, only add exact zeros and multiply by exact ones. So cutting such a
# variable out of the tree, where the whole batch allows it, changes no bit of a result.
#
# No factor exceeds 1, so underflow costs Z at most 1e-308 per operation, times a bound on the
# derivatives that is 1 in a network. A record with a smaller Z than that allows is done in logs.

cdef double SAFE = 1e-280  # leaves room for 1e12 underflows below rounding
cdef double LOG_SAFE = -644
cdef double LOG_COST = 10  # of a sweep in logs, against a plain one

cdef enum:
    ONES = 0  # the row that holds ones


cdef struct Slice:
    # The entries of a table that the free variables reach from where the clamped ones point.
    int table, at, size, n_clamped
    int child  # the variable that must matter for the table to count, or -1
    int* entries
    int* clamped
    int* strides


cdef struct Step:
    # A node. Its numbers lie in rows of `width` lanes, and their derivatives `n_rows` further on.
    int variable  # -1 if it is not free
    int card, n_out, evidence_at, soft_at, out_at
    int n_slices, n_inputs  # the slices come first among the inputs
    int n_constant  # the first inputs, whose derivatives are not wanted
    bint wanted  # whether the reverse sweep comes here
    Slice* slices
    int* inputs  # the row of input j for (s, e) is inputs[(j * n_out + s) * card + e]


cdef struct Sweep:
    int width, n_steps, most_inputs
    bint logs, reverse
    Py_ssize_t n_rows, slices_at
    Step* steps
    const int* roles
    const double* tables
    double log_scale, floor, work


cdef struct Wiring:
    int* cards  # 1 for a variable that is not free
    int* strides  # all zero between uses
    int* axes  # the free variables of the node: its separator, then its own
    int n_axes


cdef inline bint is_dropped(const Job* job, const int* roles, int j) noexcept nogil:
    return job.network and roles[job.scopes.members[job.scopes.starts[j]]] == DROPPED


cdef void add_input(Step* step, Wiring* w, const int* axes, int n_axes, int at) noexcept:
    """Read the rows from `at` on, which are a table over the free ones among `axes`."""
    cdef Py_ssize_t size = <Py_ssize_t>step.n_out * step.card, i
    cdef int* rows = step.inputs + step.n_inputs * size
    cdef int stride = 1
    for i in range(n_axes - 1, -1, -1):
        w.strides[axes[i]] = stride
        stride *= w.cards[axes[i]]
    place_axes(rows, w.axes, w.n_axes, w.cards, w.strides)
    for i in range(size):
        rows[i] += at
    for i in range(n_axes):
        w.strides[axes[i]] = 0
    step.n_inputs += 1


cdef int add_slice(
    Step* step, Wiring* w, Arena arena, const Job* job, const int* roles, int j, int at
) except -1:
    cdef const int* axes = job.scopes.members + job.scopes.starts[j]
    cdef int n_axes = job.scopes.starts[j + 1] - job.scopes.starts[j], stride = 1, i, v
    cdef Slice* part = step.slices + step.n_slices
    part.table, part.at, part.size = j, at, 1
    part.child = axes[0] if job.network and roles[axes[0]] == FREE else -1
    part.clamped, part.strides = arena.ints(n_axes, 0), arena.ints(n_axes, 0)
    for i in range(n_axes - 1, -1, -1):
        v = axes[i]
        if roles[v] == CLAMPED:
            part.clamped[part.n_clamped], part.strides[part.n_clamped] = v, stride
            part.n_clamped += 1
        w.strides[v] = stride
        stride *= job.scopes.cards[v]
        part.size *= w.cards[v]
    part.entries = arena.ints(part.size, 0)
    place_axes(part.entries, axes, n_axes, w.cards, w.strides)
    add_input(step, w, axes, n_axes, at)
    step.n_slices += 1
    return part.size


cdef int take_rows(Sweep* sweep, Py_ssize_t count) except -1:
    if sweep.n_rows + count > 1 << 30:
        raise MemoryError("the messages have more than 2^30 entries")
    sweep.n_rows += count
    return <int>(sweep.n_rows - count)


cdef Py_ssize_t most_slice_rows(const Job* job, const Tree* tree, const int* cards) noexcept:
    """The rows for the tables of any one node."""
    cdef Py_ssize_t most = 0, total, size
    cdef int n, k, i, j
    for n in range(tree.n_nodes):
        total = 0
        for k in range(tree.nodes[n].n_tables):
            j, size = tree.nodes[n].links[k].source, 1
            for i in range(job.scopes.starts[j], job.scopes.starts[j + 1]):
                size *= cards[job.scopes.members[i]]
            total += size
        most = max(most, total)
    return most


cdef void finish_step(Sweep* sweep, Step* step, Wiring* w) noexcept:
    if not step.n_inputs:
        add_input(step, w, NULL, 0, ONES)
        step.n_constant = 1
    sweep.most_inputs = max(sweep.most_inputs, step.n_inputs)
    sweep.work += 32 + (2. + 4 * step.wanted) * step.n_out * step.card * (step.n_inputs + 1)
    sweep.n_steps += 1


cdef int plan_sweep(
    Sweep* sweep, Job* job, Arena arena, Factors factors, const Tree* tree, const int* roles,
    int width,
) except -1:
    """One step for each node that has something to do, and a last that multiplies the roots."""
    cdef int n_variables = job.scopes.n_variables, n, k, v, at
    cdef Wiring w = Wiring(
        arena.ints(n_variables, 1), arena.ints(n_variables, 0), arena.ints(n_variables, 0), 0
    )
    cdef Step** step_of = <Step**>arena.take(tree.n_nodes, sizeof(Step*))
    cdef const Node* node
    cdef const Node* child
    cdef Step* step
    cdef Step* below
    memset(sweep, 0, sizeof(Sweep))
    sweep.width, sweep.roles, sweep.tables, sweep.floor = width, roles, factors.linear, SAFE
    sweep.log_scale, sweep.reverse = factors.log_scale, job.n_targets or job.counts != NULL
    sweep.steps = <Step*>arena.take(tree.n_nodes + 1, sizeof(Step))
    for v in range(n_variables):
        if roles[v] == FREE:
            w.cards[v] = job.scopes.cards[v]
            sweep.floor *= 1 if job.network else w.cards[v]
    if sweep.floor > 1:  # so many worlds that a sum could overflow
        sweep.floor = INFINITY
    elif factors.log_least > LOG_SAFE and not job.any_soft:  # nothing can underflow
        sweep.floor = 0
    take_rows(sweep, 1)
    sweep.slices_at = take_rows(sweep, most_slice_rows(job, tree, w.cards))
    for n in range(tree.n_nodes):
        node, step = tree.nodes + n, sweep.steps + sweep.n_steps
        v, w.n_axes = node.members[0], 0
        step.variable, step.card, step.n_out = v if roles[v] == FREE else -1, w.cards[v], 1
        for k in range(1, node.n_members):
            step.n_out *= w.cards[node.members[k]]
            w.axes[w.n_axes] = node.members[k]
            w.n_axes += 1
        w.axes[w.n_axes] = v
        w.n_axes += 1
        at = job.soft[v] != NULL
        for k in range(node.n_links):
            if k < node.n_tables:
                at += not is_dropped(job, roles, node.links[k].source)
            else:
                at += step_of[node.links[k].source] != NULL
        if not at and step.variable < 0:
            continue
        step_of[n], step.wanted = step, job.is_target[v] or job.counts != NULL
        step.inputs = arena.ints(<Py_ssize_t>max(at, 1) * step.n_out * step.card, 0)
        step.slices = <Slice*>arena.take(node.n_tables, sizeof(Slice))
        step.evidence_at = ONES if step.variable < 0 else take_rows(sweep, step.card)
        step.out_at, at = take_rows(sweep, step.n_out), <int>sweep.slices_at
        for k in range(node.n_tables):
            if not is_dropped(job, roles, node.links[k].source):
                at += add_slice(step, &w, arena, job, roles, node.links[k].source, at)
        if job.soft[v] != NULL:
            step.soft_at = take_rows(sweep, step.card)
            add_input(step, &w, node.members, 1, step.soft_at)
        step.n_constant = step.n_inputs if job.counts == NULL else 0
        for k in range(node.n_tables, node.n_links):
            child, below = tree.nodes + node.links[k].source, step_of[node.links[k].source]
            if below != NULL:
                add_input(step, &w, child.members + 1, child.n_members - 1, below.out_at)
                step.wanted |= below.wanted
        finish_step(sweep, step, &w)
    step, w.n_axes = sweep.steps + sweep.n_steps, 0
    step.variable, step.card, step.n_out, step.wanted = -1, 1, 1, sweep.reverse
    step.out_at, step.inputs = take_rows(sweep, 1), arena.ints(tree.n_nodes + 1, 0)
    for n in range(tree.n_nodes):
        if tree.nodes[n].parent < 0 and step_of[n] != NULL:
            add_input(step, &w, NULL, 0, step_of[n].out_at)
    finish_step(sweep, step, &w)
    job.plan = sweep
    job.scratch_size = 8 * width * ((1 + sweep.reverse) * sweep.n_rows + sweep.most_inputs)
    job.scratch_size += 2 * sizeof(int) * width * n_variables
    return 0


cdef struct Group:
    double* rows
    double* derivatives
    double* prefixes  # one row per input of a step
    int* cells
    int* live
    int n
    Py_ssize_t records[LANES]


cdef inline double one(bint logs) noexcept nogil:
    return 0 if logs else 1


cdef inline double zero(bint logs) noexcept nogil:
    return -INFINITY if logs else 0


cdef inline double times(double a, double b, bint logs) noexcept nogil:
    return a + b if logs else a * b


cdef inline double plus_product(double total, double a, double b, bint logs) noexcept nogil:
    if not logs:
        return total + a * b
    cdef double high = max(total, a + b), low = min(total, a + b)
    return high + vlog(1 + vexp(low - high))


cdef inline void fill(row rows, Py_ssize_t count, double value, int width) noexcept nogil:
    cdef Py_ssize_t i, l
    for i in range(count):
        for l in range(width):
            rows[i * width + l] = value


cdef inline void multiply(row product, row factor, bint logs, int width) noexcept nogil:
    cdef Py_ssize_t l
    for l in range(width):
        product[l] = times(product[l], factor[l], logs)


cdef inline void assign(row to, row source, int width) noexcept nogil:
    cdef Py_ssize_t l
    for l in range(width):
        to[l] = source[l]


cdef inline void accumulate(row total, row a, row b, bint logs, int width) noexcept nogil:
    cdef Py_ssize_t l
    for l in range(width):
        total[l] = plus_product(total[l], a[l], b[l], logs)


cdef inline void load_evidence(
    const Step* step, const Group* g, row evidence, bint logs, int width
) noexcept nogil:
    cdef Py_ssize_t at = <Py_ssize_t>step.variable * width, l
    cdef double state[LANES]
    cdef int e
    for l in range(width):
        state[l] = g.cells[at + l] & -g.live[at + l]
    for e in range(step.card):
        for l in range(width):
            evidence[l] = one(logs) if (state[l] < 0) | (state[l] == e) else zero(logs)
        evidence += width


cdef inline void load_soft(
    const Job* job, const Step* step, const Group* g, row soft, row log_scale, bint logs, int width
) noexcept nogil:
    cdef double top[LANES]
    cdef Py_ssize_t e, l, i
    fill(top, 1, 0, width)
    for e in range(step.card):
        for l in range(width):
            soft[e * width + l] = job.soft[step.variable][g.records[l] * step.card + e]
            top[l] = max(top[l], soft[e * width + l])
    for e in range(step.card):
        for l in range(width):
            i = e * width + l
            soft[i] = vlog(soft[i]) if logs else soft[i] / top[l] if top[l] > 0 else 0
    if not logs:
        for l in range(width):
            log_scale[l] += vlog(top[l])


cdef inline void find_offsets(
    const Slice* part, const Group* g, int_row offsets, int width
) noexcept nogil:
    cdef Py_ssize_t k, l
    for l in range(width):
        offsets[l] = 0
    for k in range(part.n_clamped):
        for l in range(width):
            offsets[l] += part.strides[k] * max(g.cells[part.clamped[k] * <Py_ssize_t>width + l], 0)


cdef inline void load_slice(
    const Job* job, const Slice* part, const Group* g, row out, bint logs, int width
) noexcept nogil:
    cdef const double* table = (<const Sweep*>job.plan).tables + job.table_at[part.table]
    cdef int offsets[LANES]
    cdef double matters[LANES]
    cdef double value
    cdef Py_ssize_t i, l
    fill(matters, 1, 1, width)
    if part.child >= 0:
        for l in range(width):
            matters[l] = g.live[part.child * <Py_ssize_t>width + l]
    if not part.n_clamped:
        for i in range(part.size):
            value = table[i]
            for l in range(width):
                out[i * width + l] = value if matters[l] > 0 else one(logs)
        return
    find_offsets(part, g, offsets, width)
    for i in range(part.size):
        for l in range(width):
            value = (table + part.entries[i])[offsets[l]]
            out[i * width + l] = value if matters[l] > 0 else one(logs)


cdef inline void load_slices(
    const Job* job, const Step* step, const Group* g, bint logs, int width
) noexcept nogil:
    cdef int k
    for k in range(step.n_slices):
        load_slice(
            job, step.slices + k, g, g.rows + step.slices[k].at * <Py_ssize_t>width, logs, width
        )


cdef inline void send(
    const Step* step, double* rows, int n_inputs, bint logs, int width
) noexcept nogil:
    cdef Py_ssize_t card = step.card, size = step.n_out * card, w = width, s, e, j
    cdef const int* inputs = step.inputs
    cdef double* evidence = rows + step.evidence_at * w
    cdef double total[LANES]
    cdef double product[LANES]
    for s in range(step.n_out):
        fill(total, 1, zero(logs), width)
        for e in range(card):
            assign(product, rows + inputs[0] * w, width)
            for j in range(1, n_inputs):
                multiply(product, rows + inputs[j * size] * w, logs, width)
            accumulate(total, product, evidence + e * w, logs, width)
            inputs += 1
        assign(rows + (step.out_at + s) * w, total, width)


cdef inline void send_back(
    const Step* step, const Group* g, double* prefixes, int n_inputs, bint logs, int width
) noexcept nogil:
    """Add to the derivatives of the step's evidence and inputs, given those of its message."""
    cdef Py_ssize_t card = step.card, size = step.n_out * card, w = width, s, e, j
    cdef Py_ssize_t n_constant = step.n_constant, evidence = step.evidence_at * w
    cdef const int* inputs = step.inputs
    cdef double* rows = g.rows
    cdef double* derivatives = g.derivatives
    cdef double above[LANES]
    cdef double product[LANES]
    assign(prefixes, rows + ONES, width)  # read, not known: else a compiler may round differently
    for s in range(step.n_out):
        assign(above, derivatives + (step.out_at + s) * w, width)
        for e in range(card):
            assign(product, rows + inputs[0] * w, width)
            for j in range(1, n_inputs):
                assign(prefixes + j * w, product, width)
                multiply(product, rows + inputs[j * size] * w, logs, width)
            accumulate(derivatives + evidence + e * w, above, product, logs, width)
            assign(product, rows + evidence + e * w, width)
            multiply(product, above, logs, width)
            for j in range(n_inputs - 1, -1, -1):
                if j < n_constant:
                    break
                accumulate(derivatives + inputs[j * size] * w, product, prefixes + j * w, logs, width)
                multiply(product, rows + inputs[j * size] * w, logs, width)
            inputs += 1


cdef inline void count_slice(
    const Job* job, const Slice* part, const Group* g, row weights, double* counts,
    bint logs, int width,
) noexcept nogil:
    cdef const double* table = g.rows + part.at * <Py_ssize_t>width
    cdef const double* derivative = g.derivatives + part.at * <Py_ssize_t>width
    cdef int offsets[LANES]
    cdef double shares[LANES]
    cdef double share
    cdef Py_ssize_t i, l
    find_offsets(part, g, offsets, width)
    counts += job.table_at[part.table]
    for i in range(part.size):
        for l in range(width):
            share = times(table[i * width + l], derivative[i * width + l], logs)
            shares[l] = weights[l] * (vexp(share) if logs else share) if weights[l] > 0 else 0
        if part.n_clamped or width == 1:
            for l in range(width):
                counts[part.entries[i] + offsets[l]] += shares[l]
        else:
            for l in range(LANES // 4):
                shares[l] += shares[l + LANES // 4] + (
                    shares[l + LANES // 2] + shares[l + 3 * LANES // 4]
                )
            counts[i] += (shares[0] + shares[2]) + (shares[1] + shares[3])


cdef inline void sweep_up(
    const Job* job, const Group* g, row log_scale, bint logs, int width
) noexcept nogil:
    cdef const Sweep* sweep = <const Sweep*>job.plan
    cdef const Step* step
    cdef Py_ssize_t w = width, l
    cdef int v, k, always
    for v in range(job.scopes.n_variables):
        if sweep.roles[v] != DROPPED:
            load_cells(job, g.records, v, g.cells + v * w, width)
            always = always_matters(job, v)
            for l in range(width):
                g.live[v * w + l] = always | (g.cells[v * w + l] >= 0)
    if job.network:
        for k in range(job.scopes.n_tables - 1, -1, -1):
            if not is_dropped(job, sweep.roles, k):
                mark_ancestors(job, k, g.live, width)
    for k in range(sweep.n_steps):
        step = sweep.steps + k
        if step.variable >= 0:
            load_evidence(step, g, g.rows + step.evidence_at * w, logs, width)
        if step.soft_at:
            load_soft(job, step, g, g.rows + step.soft_at * w, log_scale, logs, width)
        load_slices(job, step, g, logs, width)
        if logs or step.n_inputs > 3:
            send(step, g.rows, step.n_inputs, logs, width)
        elif step.n_inputs == 3:
            send(step, g.rows, 3, logs, width)
        elif step.n_inputs == 2:
            send(step, g.rows, 2, logs, width)
        else:
            send(step, g.rows, 1, logs, width)


cdef inline void sweep_down(
    const Job* job, const Group* g, row seed, row weights, row least, double* counts,
    bint logs, int width,
) noexcept nogil:
    """Write the targets, lowering `least` to each one's total, or add to the counts."""
    cdef const Sweep* sweep = <const Sweep*>job.plan
    cdef const Step* step
    cdef Py_ssize_t w = width, size, first, l
    cdef double prefixes[3 * LANES]
    cdef double total[LANES]
    cdef int k, j
    assign(g.derivatives + sweep.steps[sweep.n_steps - 1].out_at * w, seed, width)
    for k in range(sweep.n_steps - 1, -1, -1):
        step = sweep.steps + k
        if not step.wanted:
            continue
        load_slices(job, step, g, logs, width)
        size = <Py_ssize_t>step.n_out * step.card
        fill(g.derivatives + step.evidence_at * w, step.card, zero(logs), width)
        for j in range(step.n_constant, step.n_inputs):  # an input's rows are one run
            first = step.inputs[j * size]
            fill(g.derivatives + first * w, step.inputs[(j + 1) * size - 1] + 1 - first,
                 zero(logs), width)
        if logs or step.n_inputs > 3:
            send_back(step, g, g.prefixes, step.n_inputs, logs, width)
        elif step.n_inputs == 3:
            send_back(step, g, prefixes, 3, logs, width)
        elif step.n_inputs == 2:
            send_back(step, g, prefixes, 2, logs, width)
        else:
            send_back(step, g, prefixes, 1, logs, width)
        if job.counts != NULL:
            for j in range(step.n_slices):
                count_slice(job, step.slices + j, g, weights, counts, logs, width)
        elif step.variable >= 0 and job.is_target[step.variable]:
            write_proba(job, g.records, g.n, step.variable, g.derivatives + step.evidence_at * w,
                        total, logs, width)
            for l in range(width):
                least[l] = min(least[l], total[l])


cdef inline void sweep_groups(
    const Job* job, Py_ssize_t first, Py_ssize_t last, double* scratch, double* counts,
    bint logs, int width,
) noexcept nogil:
    cdef const Sweep* sweep = <const Sweep*>job.plan
    cdef const double* z = scratch + sweep.steps[sweep.n_steps - 1].out_at * <Py_ssize_t>width
    cdef double log_z[LANES]
    cdef double seed[LANES]
    cdef double weights[LANES]
    cdef double least[LANES]
    cdef Py_ssize_t l
    cdef Group g
    g.rows, g.derivatives = scratch, scratch + sweep.n_rows * width
    g.prefixes = scratch + (1 + sweep.reverse) * sweep.n_rows * width
    g.cells = <int*>(g.prefixes + sweep.most_inputs * <Py_ssize_t>width)
    g.live = g.cells + job.scopes.n_variables * <Py_ssize_t>width
    fill(g.rows + ONES, 1, one(logs), width)
    while first < last:
        g.n = find_rows(job, first, g.records, width)
        fill(log_z, 1, 0 if logs else sweep.log_scale, width)
        sweep_up(job, &g, log_z, logs, width)
        for l in range(width):
            log_z[l] += z[l] if logs else vlog(z[l])
            least[l], seed[l], weights[l] = 1 if job.n_targets else min(z[l], 1), one(logs), 0
        if job.counts != NULL:
            for l in range(g.n):
                if z[l] > zero(logs) and (logs or least[l] >= sweep.floor):
                    seed[l] = -z[l] if logs else 1 / z[l]
                    weights[l] = 1 if job.weights == NULL else job.weights[g.records[l]]
        if sweep.reverse:
            sweep_down(job, &g, seed, weights, least, counts, logs, width)
        for l in range(g.n):
            if job.log_z != NULL:
                job.log_z[g.records[l]] = log_z[l]
            if not logs:
                job.left[first + l] = not least[l] >= sweep.floor
        first += width


cdef hot sweep_task(
    const Job* job, Py_ssize_t first, Py_ssize_t last, char* scratch, double* counts
) noexcept nogil:
    """Compiles the sweep once for each width and each arithmetic."""
    cdef const Sweep* sweep = <const Sweep*>job.plan
    if sweep.width == LANES and not sweep.logs:
        sweep_groups(job, first, last, <double*>scratch, counts, False, LANES)
    elif sweep.width == LANES:
        sweep_groups(job, first, last, <double*>scratch, counts, True, LANES)
    elif not sweep.logs:
        sweep_groups(job, first, last, <double*>scratch, counts, False, 1)
    else:
        sweep_groups(job, first, last, <double*>scratch, counts, True, 1)
