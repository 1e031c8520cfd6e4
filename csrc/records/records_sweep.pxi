# Runs the steps of a sweep, on plain numbers or on their logs.
#
# No factor exceeds 1, so underflow costs Z at most 1e-308 per operation, times a bound on the
# derivatives that is 1 in a network. A record with a smaller Z than that allows is redone in logs.
#
# For counts there is a faster way to try first: each product is rescaled to a largest entry of 1.
# While every entry is 0 or at least SPAN, nothing underflows. Whether that holds depends on the
# cut, and so on the batch, which only counts may do.

cdef double SAFE = 1e-280  # leaves room for 1e12 underflows below rounding
cdef double LOG_SAFE = -644
cdef double SPAN = 1e-150
cdef double LOG_COST = 10  # of a sweep in logs, against a plain one

cdef enum:
    GATHERED = 8  # lanes at a time: a cache line
    AHEAD = 32  # records between asking for one and reading it
    QUEUE_BYTES = LANES * 8
    LONG_STEP = 1 << 20  # terms, before which it is worth a look for Ctrl-C


cdef double least_safe(const Call* call, ScaledFactors factors, const int* roles) noexcept:
    """The least Z that plain numbers get right."""
    cdef double floor = SAFE
    cdef int v
    for v in range(call.scopes.n_variables):
        if roles[v] == FREE and not call.network:
            floor *= call.scopes.cards[v]
    if floor > 1:  # so many worlds that a sum could overflow
        return NAN
    return 0 if factors.log_least > LOG_SAFE and not call.any_soft else floor


cdef enum Arithmetic:
    PLAIN, RESCALED, LOGS


cdef struct Cuts:
    # A sweep for each subset of the split variables: bit i of its number says that the records
    # observe split i, which is then clamped.
    int n_splits
    int splits[MAX_SPLITS]
    Sweep* sweeps


cdef struct Group:
    double* rows
    int* cells
    int* live
    int n
    Py_ssize_t records[LANES]
    double log_scale[LANES]
    double weights[LANES]  # in the counts
    double least[LANES]  # of the totals that were divided by, or of the rescaled entries


cdef inline double one(bint logs) noexcept nogil:
    return 0 if logs else 1


cdef inline double zero(bint logs) noexcept nogil:
    return -INFINITY if logs else 0


cdef inline double plus_product(double total, double a, double b, bint logs) noexcept nogil:
    if not logs:
        return total + a * b
    cdef double high = max(total, a + b), low = min(total, a + b)
    return high + vlog(1 + vexp(low - high))


cdef inline void fill(row values, double value, int width) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(width):
        values[r] = value


cdef inline void load_evidence(
    const Tensor* t, const Group* g, row out, bint logs, int width
) noexcept nogil:
    cdef Py_ssize_t at = <Py_ssize_t>t.source * width, r
    cdef double state[LANES]
    cdef int e
    for r in range(width):
        state[r] = g.cells[at + r] & -g.live[at + r]
    for e in range(t.size):
        for r in range(width):
            out[r] = one(logs) if (state[r] < 0) | (state[r] == e) else zero(logs)
        out += width


cdef inline void load_soft(
    const Call* call, const Tensor* t, Group* g, row out, bint logs, int width
) noexcept nogil:
    cdef double top[LANES]
    cdef Py_ssize_t e, r, i
    fill(top, 0, width)
    for e in range(t.size):
        for r in range(width):
            out[e * width + r] = call.soft[t.source][g.records[r] * t.size + e]
            top[r] = max(top[r], out[e * width + r])
    for e in range(t.size):
        for r in range(width):
            i = e * width + r
            out[i] = vlog(out[i]) if logs else out[i] / top[r] if top[r] > 0 else 0
    if not logs:
        for r in range(width):
            g.log_scale[r] += vlog(top[r])


cdef inline void find_offsets(
    const Call* call, const Tensor* t, const Group* g, int_row offsets, int width
) noexcept nogil:
    """Where each record's clamped cells point in a table."""
    cdef Py_ssize_t i, r, v
    cdef int stride = 1
    for r in range(width):
        offsets[r] = 0
    for i in range(t.n_axes - 1, -1, -1):
        v = t.axes[i]
        if (<const Sweep*>call.plan).roles[v] == CLAMPED:
            for r in range(width):
                offsets[r] += stride * max(g.cells[v * width + r], 0)
        stride *= call.scopes.cards[v]


cdef inline void gather(
    const Step* step, const double* table, const int* offsets, row out, int width
) noexcept nogil:
    cdef const double* starts[GATHERED]
    cdef Py_ssize_t i, r, k, at, n = min(width, <int>GATHERED)
    for r in range(width // n):
        for k in range(n):
            starts[k] = table + offsets[r * n + k]
        for i in range(step.tensor.size):
            keep_loop()
            at = step.out.outer[i]
            for k in range(n):
                out[i * width + r * n + k] = starts[k][at]


cdef inline bint find_dead(
    const Call* call, const Tensor* t, const Group* g, row dead, int width
) noexcept nogil:
    """1 in the lanes in which a table does not matter, and else 0. False if there are none."""
    cdef int everywhere = 1
    cdef Py_ssize_t r
    if not call.network:
        return False
    cdef const int* live = g.live + t.axes[0] * <Py_ssize_t>width
    for r in range(width):
        dead[r] = 1 - live[r]
        everywhere &= live[r]
    return not everywhere


cdef inline void load_slice(
    const Call* call, const Step* step, const Group* g, row out, bint logs, int width
) noexcept nogil:
    cdef const double* tables = (<const Sweep*>call.plan).tables
    cdef double dead[LANES]
    cdef int offsets[LANES]
    cdef Py_ssize_t i, r
    find_offsets(call, step.tensor, g, offsets, width)
    gather(step, tables + call.table_at[step.tensor.source], offsets, out, width)
    if find_dead(call, step.tensor, g, dead, width):
        for i in range(step.tensor.size):
            for r in range(width):
                out[i * width + r] = masked(out[i * width + r], dead[r], logs)


cdef inline void load_lookup(
    const Call* call, const Step* step, const Group* g, row out, int width
) noexcept nogil:
    cdef const Sweep* sweep = <const Sweep*>call.plan
    cdef const Lookup* lookup = step.tensor.lookup
    cdef int offsets[LANES]
    cdef int stride = step.tensor.source
    cdef Py_ssize_t i, r, at
    cdef Digit digit
    find_offsets(call, step.tensor, g, offsets, width)
    for i in range(lookup.n_digits):
        digit = lookup.digits[i]
        at = digit.variable * <Py_ssize_t>width
        if sweep.roles[digit.variable] != DROPPED:
            for r in range(width):
                offsets[r] += stride * (
                    min(g.cells[at + r] + digit.shift, digit.radix - 1) & -g.live[at + r]
                )
        stride *= digit.radix
    gather(step, sweep.lookups + lookup.at, offsets, out, width)


cdef inline double masked(double entry, double dead, bint logs) noexcept nogil:
    if logs:
        return 0 if dead > 0 else entry
    return entry if entry > dead else dead


cdef inline double times(double a, double b, bint logs) noexcept nogil:
    return a + b if logs else 0 + a * b  # a bare product might be fused with the next term


cdef inline void add_row_terms(
    const Step* given, row out, const double* a, const double* b, int n_terms, bint logs, int width
) noexcept nogil:
    cdef Step step = given[0]  # which no store can then change
    cdef double total[LANES]  # stays in registers
    cdef const double* x
    cdef const double* y
    cdef Py_ssize_t s, t, r, i, j
    for s in range(step.out.tensor.size):
        x, y = a + step.a.outer[s] * <Py_ssize_t>width, b + step.b.outer[s] * <Py_ssize_t>width
        for r in range(width):
            total[r] = times(x[r], y[r], logs)
        for t in range(1, n_terms):
            keep_loop()
            i, j = step.a.inner[t] * <Py_ssize_t>width, step.b.inner[t] * <Py_ssize_t>width
            for r in range(width):
                total[r] = plus_product(total[r], x[i + r], y[j + r], logs)
        i = step.out.outer[s] * <Py_ssize_t>width
        for r in range(width):
            out[i + r] = total[r] + 0.0  # a plain copy would go through the stack


cdef inline void add_table_terms(
    const Step* given, row out, const double* a, const double* table, const double* dead,
    int n_masked, int n_terms, bint logs, int width,
) noexcept nogil:
    """The first `n_masked` entries read 1 in the dead lanes. Any other zero is skipped."""
    cdef Step step = given[0]
    cdef double total[LANES]
    cdef const double* x
    cdef double entry
    cdef Py_ssize_t s, t, r, i, j, first
    for s in range(step.out.tensor.size):
        x, first = a + step.a.outer[s] * <Py_ssize_t>width, step.b.outer[s]
        entry = table[first]
        if n_masked and first < n_masked:
            for r in range(width):
                total[r] = times(x[r], masked(entry, dead[r], logs), logs)
        else:
            for r in range(width):
                total[r] = times(x[r], entry, logs)
        for t in range(1, n_terms):
            keep_loop()
            i, j = step.a.inner[t] * <Py_ssize_t>width, first + step.b.inner[t]
            entry = table[j]
            if n_masked and j < n_masked:
                for r in range(width):
                    total[r] = plus_product(total[r], x[i + r], masked(entry, dead[r], logs), logs)
            elif width == 1 or entry > zero(logs):
                for r in range(width):
                    total[r] = plus_product(total[r], x[i + r], entry, logs)
        i = step.out.outer[s] * <Py_ssize_t>width
        for r in range(width):
            out[i + r] = total[r] + 0.0


cdef inline void add_terms(
    const Call* call, const Step* step, const Group* g, double* out, int n_terms, bint logs,
    int width,
) noexcept nogil:
    """A variable that does not matter is held in state 0, so its other entries need no mask."""
    cdef const double* a = g.rows + step.a.at * <Py_ssize_t>width
    cdef const Tensor* t = step.b.tensor
    cdef double dead[LANES]
    if t.kind != TABLE:
        add_row_terms(step, out, a, g.rows + step.b.at * <Py_ssize_t>width, n_terms, logs, width)
        return
    cdef const double* table = (<const Sweep*>call.plan).tables + call.table_at[t.source]
    if find_dead(call, t, g, dead, width):
        add_table_terms(
            step, out, a, table, dead, t.size // call.scopes.cards[t.axes[0]], n_terms, logs, width
        )
    else:
        add_table_terms(step, out, a, table, dead, 0, n_terms, logs, width)


cdef inline void contract(
    const Call* call, const Step* step, const Group* g, double* out, bint logs, int width
) noexcept nogil:
    """Each call is compiled for its own constants."""
    if logs or step.n_terms > 3:
        add_terms(call, step, g, out, step.n_terms, logs, width)
    elif step.n_terms == 1:
        add_terms(call, step, g, out, 1, logs, width)
    elif step.n_terms == 2:
        add_terms(call, step, g, out, 2, logs, width)
    else:
        add_terms(call, step, g, out, 3, logs, width)


cdef inline void rescale(Group* g, row x, int size, bint forward, int width) noexcept nogil:
    """Derivatives need no record of their scale, as each table's counts are made to sum to 1."""
    cdef double top[LANES]
    cdef double least[LANES]
    cdef Py_ssize_t i, r
    for r in range(width):
        top[r], least[r] = 0, g.least[r]
    for i in range(size):
        keep_loop()
        for r in range(width):
            top[r] = max(top[r], x[i * width + r])
    for r in range(width):
        top[r] = 1 / top[r] if top[r] >= SPAN * SPAN else 1
    for i in range(size):
        keep_loop()
        for r in range(width):
            x[r] *= top[r]
            least[r] = min(least[r], x[r] if x[r] > 0 else 1)
        x += width
    for r in range(width):
        g.least[r] = least[r]
    if forward:
        for r in range(width):
            g.log_scale[r] -= vlog(top[r])


cdef inline bint all_underflow(const Sweep* sweep, const Group* g, int width) noexcept nogil:
    cdef const double* z = g.rows + sweep.z_at * <Py_ssize_t>width
    cdef int n_safe = 0, r
    for r in range(width):
        n_safe += z[r] >= sweep.floor
    return not n_safe


cdef inline void seed(const Call* call, Group* g, row out, bint logs, int width) noexcept nogil:
    """∂/∂Z of Z, or for the counts of log Z. A record that cannot be counted now has no weight."""
    cdef const Sweep* sweep = <const Sweep*>call.plan
    cdef const double* z = g.rows + sweep.z_at * <Py_ssize_t>width
    cdef Py_ssize_t r
    fill(out, one(logs), width)
    if call.counts != NULL:
        fill(g.weights, 0, width)
        for r in range(g.n):
            if z[r] > zero(logs) and (logs or z[r] >= sweep.floor):
                out[r] = -z[r] if logs else 1 / z[r]
                g.weights[r] = 1 if call.weights == NULL else call.weights[g.records[r]]


cdef inline double sum_lanes(row x, int width) noexcept nogil:
    cdef Py_ssize_t r, n = width // 4
    for r in range(n):
        x[r] += x[r + n] + (x[r + 2 * n] + x[r + 3 * n])
    for r in range(1, n):
        x[0] += x[r]
    return x[0]


cdef inline void count(
    const Call* call, const Step* step, const Group* g, row derivative, double* counts,
    bint logs, int width,
) noexcept nogil:
    cdef const Tensor* t = step.tensor
    cdef const double* table = (<const Sweep*>call.plan).tables + call.table_at[t.source]
    cdef int offsets[LANES]
    cdef double shares[LANES]
    cdef double totals[LANES]
    cdef double share
    cdef double* x
    cdef Py_ssize_t i, r
    counts += call.table_at[t.source]
    find_offsets(call, t, g, offsets, width)
    fill(totals, 0, width)
    for i in range(t.size):
        if t.kind == SLICE:
            for r in range(width):
                shares[r] = table[step.out.outer[i] + offsets[r]]
        else:
            fill(shares, table[i], width)
        x = derivative + i * width
        for r in range(width):
            share = vexp(shares[r] + x[r]) if logs else shares[r] * x[r]
            x[r] = share if g.weights[r] > 0 else 0
            totals[r] += x[r]
    for r in range(width):
        totals[r] = 1 / totals[r] if totals[r] > 0 else 0
    for i in range(t.size):
        for r in range(width):
            shares[r] = derivative[r] * totals[r] * g.weights[r]
        if t.kind == SLICE:
            for r in range(width):
                counts[step.out.outer[i] + offsets[r]] += shares[r]
        else:
            counts[i] += sum_lanes(shares, width)
        derivative += width


cdef inline void run_steps(
    const Call* call, Group* g, double* counts, bint logs, int width
) noexcept nogil:
    cdef const Sweep* sweep = <const Sweep*>call.plan
    cdef const Step* step
    cdef double* out
    cdef double total[LANES]
    cdef Py_ssize_t k, r
    cdef bint forward = True
    for k in range(sweep.n_steps):
        step = sweep.steps + k
        out = g.rows + step.out.at * <Py_ssize_t>width
        if width == 1 and step.n_terms * step.out.tensor.size > LONG_STEP:
            if thread_number() == 0:  # the one that Python called
                tend(call.monitor, INFINITY)
            if interrupted(call.monitor):
                return
        if step.kind == PRODUCT:
            contract(call, step, g, out, logs, width)
            if not logs and sweep.rescales:
                rescale(g, out, step.out.tensor.size, forward, width)
        elif step.kind == EVIDENCE:
            load_evidence(step.tensor, g, out, logs, width)
        elif step.kind == SLICE:
            load_slice(call, step, g, out, logs, width)
        elif step.kind == LOOKUP:
            load_lookup(call, step, g, out, width)
        elif step.kind == SOFT:
            load_soft(call, step.tensor, g, out, logs, width)
        elif step.kind == SEED:
            if not logs and all_underflow(sweep, g, width):
                return
            seed(call, g, out, logs, width)
            forward = False
        elif step.kind == COUNT:
            count(call, step, g, out, counts, logs, width)
        else:
            write_proba(call, g.records, g.n, step.tensor.source, out, total, logs, width)
            for r in range(width):
                g.least[r] = min(g.least[r], total[r])


cdef hot run_lanes(const Call* call, Group* g, double* counts) noexcept nogil:
    run_steps(call, g, counts, False, LANES)


cdef hot run_lanes_in_logs(const Call* call, Group* g, double* counts) noexcept nogil:
    run_steps(call, g, counts, True, LANES)


cdef hot run_one(const Call* call, Group* g, double* counts) noexcept nogil:
    run_steps(call, g, counts, False, 1)


cdef hot run_one_in_logs(const Call* call, Group* g, double* counts) noexcept nogil:
    run_steps(call, g, counts, True, 1)


cdef inline void run_group(const Call* call, Group* g, double* counts) noexcept nogil:
    """The steps are compiled once for each width and each arithmetic."""
    cdef const Sweep* sweep = <const Sweep*>call.plan
    if sweep.width == LANES:
        (run_lanes_in_logs if sweep.logs else run_lanes)(call, g, counts)
    else:
        (run_one_in_logs if sweep.logs else run_one)(call, g, counts)


cdef inline void start_group(const Call* call, Group* g, double* scratch) noexcept nogil:
    cdef const Sweep* sweep = <const Sweep*>call.plan
    g.rows, g.cells = scratch, <int*>(scratch + sweep.n_rows * sweep.width)
    g.live = g.cells + call.scopes.n_variables * <Py_ssize_t>sweep.width
    fill(g.rows + ONES, one(sweep.logs), sweep.width)


cdef void fill_lookup(
    const Call* call, const Lookup* lookup, int n_patterns, int size, double* scratch, double* out
) noexcept nogil:
    """Run the call's steps on every pattern, as if it were a record."""
    cdef const double* result = scratch + (<const Sweep*>call.plan).z_at * <Py_ssize_t>LANES
    cdef Group g
    cdef Digit digit
    cdef int codes[MAX_DIGITS]
    cdef int first = 0, i, r, carry
    start_group(call, &g, scratch)
    memset(codes, 0, sizeof(codes))
    while first < n_patterns:
        for r in range(LANES):
            carry = 1
            for i in range(lookup.n_digits):
                digit = lookup.digits[i]
                g.cells[digit.variable * LANES + r] = max(codes[i] - digit.shift, -1)
                g.live[digit.variable * LANES + r] = codes[i] > 0
                codes[i] += carry
                carry = codes[i] == digit.radix
                codes[i] *= 1 - carry
        run_group(call, &g, NULL)
        for r in range(min(<int>LANES, n_patterns - first)):
            for i in range(size):
                out[(first + r) * size + i] = result[i * LANES + r]
        first += LANES


cdef inline void find_misfits(const Call* call, const Group* g, bint wrong) noexcept nogil:
    """Mark the records that a survey would have refused, looked up, or given other roles."""
    cdef const int* roles = (<const Sweep*>call.plan).roles
    cdef int fits[LANES]
    cdef Py_ssize_t v, r
    find_sums(call, g.cells, g.live, fits, call.any_soft, LANES)
    for v in range(call.scopes.n_variables):
        if roles[v] == CLAMPED:
            for r in range(LANES):
                fits[r] &= g.cells[v * LANES + r] >= 0
        elif roles[v] == DROPPED:
            for r in range(LANES):
                fits[r] &= ~g.live[v * LANES + r]
    for r in range(g.n):
        call.misfits[g.records[r]] = wrong | (not fits[r])


cdef inline void sweep_group(
    const Call* call, Py_ssize_t* places, int n, double* scratch, double* counts, int width
) noexcept nogil:
    """Answer the call's rows at n places. Spare lanes repeat the last."""
    cdef const Sweep* sweep = <const Sweep*>call.plan
    cdef const double* z = scratch + sweep.z_at * <Py_ssize_t>width
    cdef Py_ssize_t r
    cdef Group g
    cdef uint8_t left[LANES]
    cdef uint8_t* all_left = call.left
    cdef bint wrong, logs = sweep.logs
    cdef double floor
    start_group(call, &g, scratch)
    g.n = n
    for r in range(n, width):
        places[r] = places[n - 1]
    for r in range(width):
        g.records[r] = row_of(call, places[r])
    fill(g.log_scale, 0 if logs else sweep.log_scale, width)
    fill(g.least, 1, width)
    wrong = load_group(call, g.records, g.cells, g.live, width)
    if call.misfits != NULL and width == LANES:
        find_misfits(call, &g, wrong)
    run_group(call, &g, counts)
    if call.log_z != NULL:
        for r in range(width):
            g.log_scale[r] += z[r] if logs else vlog(z[r])
        for r in range(n):
            call.log_z[g.records[r]] = g.log_scale[r]
    if not logs:
        floor = SPAN if sweep.rescales else sweep.floor
        for r in range(width):
            left[r] = not ((z[r] >= sweep.floor) & (g.least[r] >= floor))
        for r in range(n):
            all_left[places[r]] = left[r]


cdef hot sweep_cut(
    const Call* given, int cut, Py_ssize_t* places, int n, char* scratch, double* counts
) noexcept nogil:
    cdef Call call = given[0]
    call.plan = (<const Cuts*>given.plan).sweeps + cut
    if (<const Sweep*>call.plan).width == LANES:
        sweep_group(&call, places, n, <double*>scratch, counts, LANES)
    else:
        sweep_group(&call, places, n, <double*>scratch, counts, 1)


cdef void sweep_task(
    const Call* call, Py_ssize_t first, Py_ssize_t last, char* scratch, double* counts
) noexcept nogil:
    """Each record joins the queue of its cut, which is swept when it fills the lanes."""
    cdef Cuts cuts = (<const Cuts*>call.plan)[0]
    cdef Py_ssize_t* queues = <Py_ssize_t*>scratch
    cdef int lengths[1 << MAX_SPLITS]
    cdef const char* cells
    cdef Py_ssize_t place
    cdef int width = cuts.sweeps.width, cut, i
    cdef bint by_rows = cuts.n_splits and call.variable_stride == call.cell_size and (
        0 < call.record_stride <= LINE * call.n_read
    )
    scratch += QUEUE_BYTES << cuts.n_splits
    while not cuts.n_splits and first < last:
        for i in range(width):
            queues[i] = first + i
        sweep_cut(call, 0, queues, <int>min(<Py_ssize_t>width, last - first), scratch, counts)
        first += width
    memset(lengths, 0, sizeof(int) << cuts.n_splits)
    for place in range(first, last):
        cells, cut = call.cells + row_of(call, place) * call.record_stride, 0
        if by_rows:
            prefetch_next(cells + (AHEAD - 1) * call.record_stride, call.record_stride)
        for i in range(cuts.n_splits):
            cut |= (cell_of(call, cells, cuts.splits[i]) >= 0) << i
        queues[cut * LANES + lengths[cut]] = place
        lengths[cut] += 1
        if lengths[cut] == width:
            sweep_cut(call, cut, queues + cut * LANES, width, scratch, counts)
            lengths[cut] = 0
    for cut in range(1 << cuts.n_splits):
        if lengths[cut]:
            sweep_cut(call, cut, queues + cut * LANES, lengths[cut], scratch, counts)
