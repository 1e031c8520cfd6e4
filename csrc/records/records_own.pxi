# Records of a wide network, each by a plan of its own. Z is the product of the components' sums.
#
# A free target's posterior is its table times that table's derivative. An observed target is
# retracted: its other states replace its cell in its tables, and these variants are carried up the
# products until all those of a component have met. There the derivative completes them:
#
#   P(target = e, the other cells) ∝ Π_components Σ variant_e · ∂Z_component/∂factor
#
# Nothing is divided, so zeros need no care. Neighbours with the same missing cells share a plan,
# and take a vector lane each.
#
# Soft evidence multiplies its variable's own table. Any factors, of a network or not, can also give
# expected counts: each entry times the derivative of log Z.

cdef extern from "<fenv.h>" nogil:
    int FE_OVERFLOW, FE_UNDERFLOW
    int feclearexcept(int)
    int fetestexcept(int)

cdef enum:
    ALIKE = 8  # records that go together
    VARIANTS = 4  # states of a target that go together
    OWN_TASK = 64  # records
    ENTRY_BYTES = 2 * ALIKE * 8  # a factor's entry and its derivative, in all lanes


cdef struct Own:
    const double* tables
    bint exact_zeros  # whether no entry of the tables has underflowed
    Py_ssize_t room, most_states
    double log_scale  # that was taken out of the tables


cdef struct Variant:
    const Factor* factor
    double* values  # VARIANTS lanes per entry


cdef struct Desk:
    # A thread's memory.
    Buckets plan
    Py_ssize_t records[ALIKE]
    int* cells  # ALIKE rows of one per variable, with 0 for a cell that is missing or free
    int* matters
    int* offsets  # per factor: where a single record's cells point in its table
    double* scores
    double* weights  # the soft evidence on one variable
    double* values  # then the derivatives, and then the variants
    Variant* variants  # the one whose product comes first is last


cdef inline void* next_part(char* start, Py_ssize_t* used, Py_ssize_t size) noexcept nogil:
    used[0] += size + (-size & (LINE - 1))
    return <void*>(<size_t>start + used[0] - size - (-size & (LINE - 1)))


cdef Py_ssize_t set_desk(const Call* call, Desk* d, char* start) noexcept nogil:
    """Divide the memory at `start`, and return its size."""
    cdef const Own* own = <const Own*>call.plan
    cdef Py_ssize_t n = call.scopes.n_variables + 1, n_factors = max_factors(call.scopes), used = 0
    d.plan.scopes, d.plan.is_target, d.plan.network = call.scopes, call.is_target, call.network
    d.plan.pool_size, d.plan.max_entries = own.room // 3, own.room * 2 // 3 // ENTRY_BYTES
    d.plan.variables = <Variable*>next_part(start, &used, n * sizeof(Variable))
    d.plan.waiting = <int*>next_part(start, &used, n * sizeof(int))
    d.plan.strides = <int*>next_part(start, &used, n * sizeof(int))
    d.plan.factors = <Factor*>next_part(start, &used, n_factors * sizeof(Factor))
    d.plan.inputs = <Factor**>next_part(start, &used, n_factors * sizeof(Factor*))
    d.cells = <int*>next_part(start, &used, ALIKE * n * sizeof(int))
    d.matters = <int*>next_part(start, &used, n * sizeof(int))
    d.offsets = <int*>next_part(start, &used, n_factors * sizeof(int))
    d.variants = <Variant*>next_part(start, &used, n_factors * sizeof(Variant))
    d.scores = <double*>next_part(start, &used, ALIKE * own.most_states * sizeof(double))
    d.weights = <double*>next_part(start, &used, own.most_states * sizeof(double))
    d.plan.pool = <char*>next_part(start, &used, d.plan.pool_size)
    d.values = <double*>next_part(start, &used, d.plan.max_entries * ENTRY_BYTES)
    return used


cdef inline bint plan_record(const Call* call, Desk* d, Py_ssize_t record) noexcept nogil:
    """Load a record into lane 0 and plan for it. A lone target is set free, which costs less."""
    cdef Variable* x
    cdef int v
    load_group(call, &record, d.cells, d.matters, 1)
    for v in range(call.scopes.n_variables):
        x = d.plan.variables + v
        x.missing = d.cells[v] < 0
        x.free = x.missing | ((call.n_targets == 1) & call.is_target[v])
        x.free &= d.matters[v] & (call.scopes.cards[v] > 1)
    return plan_buckets(&d.plan, d.matters)


cdef inline bint load_alike(const Call* call, Desk* d, Py_ssize_t record, int r) noexcept nogil:
    """Load a record into lane r, if it lacks the same cells as the plan."""
    cdef Py_ssize_t n = call.scopes.n_variables, v
    cdef const char* at = call.cells + record * call.record_stride
    cdef int cell
    cdef bint missing
    for v in range(n):
        cell = cell_of(call, at, v)
        missing = <unsigned int>cell >= <unsigned int>call.scopes.cards[v]
        if missing != d.plan.variables[v].missing:
            return False
        d.cells[r * n + v] = cell & -(not (missing | d.plan.variables[v].free))
    d.records[r] = record
    return True


cdef inline void load_table(
    const Call* call, Desk* d, const Factor* f, const int* cells, row out, int width
) noexcept nogil:
    cdef const Scopes* scopes = call.scopes
    cdef const double* table = (<const Own*>call.plan).tables + call.table_at[f.table]
    cdef int offsets[ALIKE]
    cdef Py_ssize_t i, r, v
    for r in range(width):
        offsets[r] = 0
    for i in range(scopes.starts[f.table], scopes.starts[f.table + 1]):
        v = scopes.members[i]
        for r in range(width):
            offsets[r] = offsets[r] * scopes.cards[v] + cells[r * scopes.n_variables + v]
    for i in range(f.size):
        for r in range(width):
            out[i * width + r] = table[f.in_a[i] + offsets[r]]
    d.offsets[f - d.plan.factors] = offsets[0]


cdef inline double soft_weights(const Call* call, int v, Py_ssize_t record, row out) noexcept nogil:
    """A record's likelihoods for a variable, divided by what this returns: the largest."""
    cdef Py_ssize_t card = call.scopes.cards[v], e
    cdef const double* given = call.soft[v] + record * card
    cdef double top = 0
    for e in range(card):
        top = max(top, given[e])
    for e in range(card):
        out[e] = given[e] / top if top > 0 else 0
    return top


cdef inline int child_of(const Call* call, const Factor* f) noexcept nogil:
    return call.scopes.members[call.scopes.starts[f.table]]


cdef inline double soften(
    const Call* call, Desk* d, const Factor* f, int lane, row out, int width
) noexcept nogil:
    """Multiply one lane of a slice by the soft evidence on its first axis, and return its scale."""
    cdef int v = child_of(call, f)
    cdef Py_ssize_t n = call.scopes.cards[v] if d.plan.variables[v].free else 1, e, i
    cdef Py_ssize_t size = f.size // n, cell = d.cells[lane * call.scopes.n_variables + v]
    cdef double top = soft_weights(call, v, d.records[lane], d.weights)
    for e in range(n):
        for i in range(e * size, (e + 1) * size):
            out[i * width] *= d.weights[cell + e]
    return top


cdef inline void sum_terms(
    const Factor* f, row out, const double* a, const double* b, int n_terms, int a_width, int width
) noexcept nogil:
    """out = Σ a·b. `a` has one lane or all, like `b`."""
    cdef const int* in_a = f.in_a
    cdef const int* in_b = f.in_b
    cdef double total[ALIKE]
    cdef Py_ssize_t s, t, r, i, j
    for s in range(f.size):
        keep_loop()
        for r in range(width):
            total[r] = 0
        for t in range(n_terms):
            keep_loop()
            i, j = in_a[t] * <Py_ssize_t>a_width, in_b[t] * <Py_ssize_t>width
            for r in range(width):
                total[r] += a[i + (r if a_width > 1 else 0)] * b[j + r]
        for r in range(width):
            out[s * width + r] = total[r] + 0.0
        in_a, in_b = in_a + n_terms, in_b + n_terms


cdef inline void sum_product(
    const Factor* f, row out, const double* a, const double* b, int a_width, int width
) noexcept nogil:
    """Each call is compiled for its own constants."""
    if f.n_terms == 1:
        sum_terms(f, out, a, b, 1, a_width, width)
    elif f.n_terms == 2:
        sum_terms(f, out, a, b, 2, a_width, width)
    elif f.n_terms == 3:
        sum_terms(f, out, a, b, 3, a_width, width)
    elif f.n_terms == 4:
        sum_terms(f, out, a, b, 4, a_width, width)
    else:
        sum_terms(f, out, a, b, f.n_terms, a_width, width)


cdef inline void differentiate(
    const Factor* f, const double* values, double* derivatives, int width
) noexcept nogil:
    cdef const double* a = values + f.a.at * <Py_ssize_t>width
    cdef const double* b = values + f.b.at * <Py_ssize_t>width
    cdef row of_a = derivatives + f.a.at * <Py_ssize_t>width
    cdef row of_b = derivatives + f.b.at * <Py_ssize_t>width
    cdef double outer[ALIKE]
    cdef Py_ssize_t s, t, r, i, j
    for s in range(f.size):
        for r in range(width):
            outer[r] = derivatives[(f.at + s) * width + r]
        for t in range(s * f.n_terms, (s + 1) * f.n_terms):
            keep_loop()
            i, j = f.in_a[t] * <Py_ssize_t>width, f.in_b[t] * <Py_ssize_t>width
            add_scaled(of_a + i, outer, b + j, width)
            add_scaled(of_b + j, outer, a + i, width)


cdef inline void add_scaled(row out, row scale, const double* x, int width) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(width):
        out[r] += scale[r] * x[r]


cdef inline void add_products(
    row total, const double* a, const double* b, Py_ssize_t n, int a_width, int width
) noexcept nogil:
    """Σ a·b over n entries. `a` has one lane or all, like `b`."""
    cdef Py_ssize_t i, r
    for r in range(width):
        total[r] = 0
    for i in range(n):
        keep_loop()
        for r in range(width):
            total[r] += a[i * a_width + (r if a_width > 1 else 0)] * b[i * width + r]


cdef inline int complete(
    Desk* d, Variant variant, int n_waiting, double* scores, int* n_zeros
) noexcept nogil:
    """Score a component's last variant, or add one to those that wait. Returns their number."""
    cdef const Factor* f = variant.factor
    cdef double total[VARIANTS]
    cdef int i = n_waiting
    if f.root.n_open == 1:
        add_products(total, d.values + d.plan.n_entries + f.at, variant.values, f.size, 1, VARIANTS)
        for i in range(VARIANTS):
            scores[i] *= total[i]
        f.root.n_open = 0
        n_zeros[0] -= d.values[f.root.at] == 0
        return n_waiting
    while i and d.variants[i - 1].factor.parent < f.parent:
        d.variants[i] = d.variants[i - 1]
        i -= 1
    d.variants[i] = variant
    return n_waiting + 1


cdef inline void retract(
    const Call* call, Desk* d, int lane, int v, int cell, int first, int n_zeros
) noexcept nogil:
    """The scores of VARIANTS states from `first` on, where `n_zeros` components sum to 0.

    They lack the target's own soft evidence.
    """
    cdef const Member* member = d.plan.variables[v].members
    cdef double* scores = d.scores + first
    cdef double* out = d.values + 2 * <Py_ssize_t>d.plan.n_entries
    cdef const double* table
    cdef const Factor* f
    cdef Factor product
    cdef Variant b
    cdef Py_ssize_t shifts[VARIANTS]
    cdef Py_ssize_t i, r
    cdef int n = 0
    out += (-<size_t>out & (LINE - 1)) // sizeof(double)
    fill(scores, 1, VARIANTS)
    while member != NULL:
        member.factor.root.n_open += 1
        member = member.next
    member = d.plan.variables[v].members
    while member != NULL:
        f = member.factor
        table = (<const Own*>call.plan).tables + call.table_at[f.table]
        table += d.offsets[f - d.plan.factors]
        for r in range(VARIANTS):
            shifts[r] = (min(first + r, call.scopes.cards[v] - 1) - cell) * member.stride
        for i in range(f.size):
            keep_loop()
            for r in range(VARIANTS):
                out[i * VARIANTS + r] = table[f.in_a[i] + shifts[r]]
        if call.soft[child_of(call, f)] != NULL and child_of(call, f) != v:
            for r in range(VARIANTS):
                soften(call, d, f, lane, out + r, VARIANTS)
        n = complete(d, Variant(f, out), n, scores, &n_zeros)
        out, member = out + f.size * VARIANTS, member.next
    while n:
        n -= 1
        b = d.variants[n]
        f = b.factor.parent
        product = f[0]
        if b.factor == f.a:
            product.a, product.in_a, product.in_b = f.b, f.in_b, f.in_a
        if n and d.variants[n - 1].factor.parent == f:
            n -= 1
            f.root.n_open -= 1
            sum_product(&product, out, d.variants[n].values, b.values, VARIANTS, VARIANTS)
        else:
            sum_product(&product, out, d.values + product.a.at, b.values, 1, VARIANTS)
        n = complete(d, Variant(f, out), n, scores, &n_zeros)
        out += f.size * VARIANTS
    if n_zeros:
        fill(scores, 0, VARIANTS)


cdef inline void answer(
    const Call* call, Desk* d, int lane, int n, row least, int width
) noexcept nogil:
    """Answer the n records from `lane` on, and find the least sum in each.

    Only a single record is retracted or counted, or gets the right posteriors if it is impossible.
    """
    cdef const int* cells = d.cells + lane * <Py_ssize_t>call.scopes.n_variables
    cdef double* values = d.values
    cdef double* derivatives = values + d.plan.n_entries * <Py_ssize_t>width
    cdef double* out
    cdef const Factor* f
    cdef double total[ALIKE]
    cdef Py_ssize_t k, r, v, e, size, at
    cdef int n_zeros = 0
    cdef double seed
    fill(values, 1, width)
    fill(least, 1, width)
    fill(total, (<const Own*>call.plan).log_scale, width)
    for k in range(1, d.plan.n_factors):
        f = d.plan.factors + k
        out = values + f.at * <Py_ssize_t>width
        if f.table >= 0:
            load_table(call, d, f, cells, out, width)
            if call.any_soft and call.soft[child_of(call, f)] != NULL:
                for r in range(width):
                    total[r] += vlog(soften(call, d, f, lane + r, out + r, width))
        else:
            sum_product(f, out, values + f.a.at * width, values + f.b.at * width, width, width)
        if f.parent == NULL:
            n_zeros += width == 1 and out[0] == 0
            for r in range(width):
                least[r] = min(least[r], out[r])
            if call.log_z != NULL:
                for r in range(width):
                    total[r] += vlog(out[r])
    if call.log_z != NULL:
        for r in range(n):
            call.log_z[d.records[lane + r]] = total[r]
    if not call.n_targets and (call.counts == NULL or n_zeros):
        return
    memset(derivatives, 0, d.plan.n_entries * <Py_ssize_t>width * sizeof(double))
    for k in range(d.plan.n_factors - 1, 0, -1):
        f = d.plan.factors + k
        if f.parent == NULL:
            seed = 1 if call.counts == NULL else 1 / values[f.at]
            fill(derivatives + f.at * <Py_ssize_t>width, seed, width)
        if f.wanted and f.table < 0:
            differentiate(f, values, derivatives, width)
    for v in range(call.scopes.n_variables):
        if not call.is_target[v]:
            continue
        if d.plan.variables[v].free:
            f = d.plan.variables[v].family
            size = f.size // call.scopes.cards[v]
            for e in range(call.scopes.cards[v]):
                at = (f.at + e * size) * width
                out = d.scores + e * width
                add_products(out, values + at, derivatives + at, size, width, width)
            if n_zeros:
                fill(d.scores, 0, call.scopes.cards[v])
        elif width == 1:
            for e in range((call.scopes.cards[v] + VARIANTS - 1) // VARIANTS):
                retract(call, d, lane, v, cells[v], e * VARIANTS, n_zeros)
            if call.soft[v] != NULL:
                soft_weights(call, v, d.records[lane], d.weights)
                for e in range(call.scopes.cards[v]):
                    d.scores[e] *= d.weights[e]
        write_proba(call, d.records + lane, n, v, d.scores, total, False, width)
        for r in range(width):
            least[r] = min(least[r], total[r])


cdef hot answer_one(const Call* call, Desk* d, int lane, double* least) noexcept nogil:
    answer(call, d, lane, 1, least, 1)


cdef hot answer_alike(const Call* call, Desk* d, double* least) noexcept nogil:
    answer(call, d, 0, ALIKE, least, ALIKE)


cdef bint underflows(const Call* call, Desk* d, int lane) noexcept nogil:
    """Answer a record with a tiny sum again, to learn whether that is exact, as a zero may be."""
    cdef double least
    feclearexcept(FE_UNDERFLOW)
    answer_one(call, d, lane, &least)
    return fetestexcept(FE_UNDERFLOW) or not (<const Own*>call.plan).exact_zeros


cdef bint count_one(const Call* call, Desk* d, int lane, double* counts) noexcept nogil:
    """Answer a record and add its expected counts. False if plain numbers cannot."""
    cdef const double* derivatives = d.values + d.plan.n_entries
    cdef const Factor* f
    cdef double* table
    cdef double least, weight = 1 if call.weights == NULL else call.weights[d.records[lane]]
    cdef Py_ssize_t k, i
    feclearexcept(FE_UNDERFLOW | FE_OVERFLOW)
    answer_one(call, d, lane, &least)
    if fetestexcept(FE_UNDERFLOW | FE_OVERFLOW) or not (<const Own*>call.plan).exact_zeros:
        return False
    for k in range(1, d.plan.n_factors):
        f = d.plan.factors + k
        if f.table >= 0 and least > 0:
            table = counts + call.table_at[f.table] + d.offsets[k]
            for i in range(f.size):
                table[f.in_a[i]] += weight * (d.values[f.at + i] * derivatives[f.at + i])
    return True


cdef void own_task(
    const Call* call, Py_ssize_t first, Py_ssize_t last, char* scratch, double* counts
) noexcept nogil:
    cdef Desk d
    cdef double least[ALIKE]
    cdef bint planned = False, fits = False
    cdef int n, r
    set_desk(call, &d, scratch)
    while first < last and not interrupted(call.monitor):
        n = 0
        while planned and n < min(<Py_ssize_t>ALIKE, last - first):
            if not load_alike(call, &d, row_of(call, first + n), n):
                break
            n += 1
        if not n:
            planned, fits = True, plan_record(call, &d, row_of(call, first))
            continue
        if fits and call.counts != NULL:
            for r in range(n):
                call.left[first + r] = not count_one(call, &d, r, counts)
        else:
            if fits and n == ALIKE and not d.plan.retracts:
                answer_alike(call, &d, least)
            elif fits:
                for r in range(n):
                    answer_one(call, &d, r, least + r)
            for r in range(n):
                call.left[first + r] = not fits or (least[r] < SAFE and underflows(call, &d, r))
        first += n
        if thread_number() == 0:  # the one that Python called
            tend(call.monitor, 10. * n * d.plan.n_entries)
