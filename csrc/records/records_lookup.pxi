# The first look at each record. In a network only the ancestors of what is observed or asked
# matter. If the record observes them all, no sum is needed:
#
#   log P(x)         = Σ_v log P(x_v | x_parents(v))
#   P(t | the rest)  ∝ the product of the tables that have t, unless another table is 0

cdef enum:
    MATTERS = 1  # to some record that is left
    UNOBSERVED = 2  # in some record that is left
    WRONG = 4  # a cell is out of range


cdef struct Survey:
    bint look_up
    int width  # LANES, or 1 for a single record
    double work
    Py_ssize_t* score_at  # per variable: its first row of scores, if it is a target
    Py_ssize_t n_scores


cdef int plan_survey(Survey* survey, Call* call, Arena arena, bint look_up) except -1:
    cdef const Scopes* scopes = call.scopes
    cdef int v
    survey.look_up = look_up and call.network and not call.any_soft and call.counts == NULL
    survey.score_at = <Py_ssize_t*>arena.take(scopes.n_variables, sizeof(Py_ssize_t))
    survey.n_scores = 0
    for v in range(scopes.n_variables):
        survey.score_at[v] = survey.n_scores
        if call.is_target[v] and survey.look_up:
            survey.n_scores += scopes.cards[v]
    survey.work = 8. * (1 + scopes.n_variables + scopes.starts[scopes.n_tables])
    survey.work += 32. * survey.n_scores
    call.plan = survey
    survey.width = 1 if call.n_rows == 1 else LANES
    call.scratch_size = survey.width * (4 * sizeof(int) * scopes.n_variables + 8 * survey.n_scores)
    return 0


cdef inline void find_entries(
    const Scopes* scopes, int j, const int* cells, int_row entries, int width
) noexcept nogil:
    """Each record's entry in table j, with state 0 for a missing cell."""
    cdef Py_ssize_t i, r, v
    for r in range(width):
        entries[r] = 0
    for i in range(scopes.starts[j], scopes.starts[j + 1]):
        keep_loop()
        v = scopes.members[i]
        for r in range(width):
            entries[r] = entries[r] * scopes.cards[v] + max(cells[v * width + r], 0)


cdef inline void look_up_log_prob(
    const Call* call, const Py_ssize_t* rows, int n, const int* cells, int width
) noexcept nogil:
    cdef const Scopes* scopes = call.scopes
    cdef const double* table
    cdef const int* child
    cdef int entries[LANES]
    cdef double total[LANES]
    cdef double value
    cdef Py_ssize_t j, r
    for r in range(width):
        total[r] = 0
    for j in range(scopes.n_tables):
        find_entries(scopes, j, cells, entries, width)
        table = call.logs + call.table_at[j]
        child = cells + scopes.members[scopes.starts[j]] * <Py_ssize_t>width
        for r in range(width):
            value = table[entries[r]]
            total[r] += value if child[r] >= 0 else 0
    for r in range(n):
        call.log_z[rows[r]] = total[r]


cdef inline void look_up_proba(
    const Call* call, const Py_ssize_t* rows, int n, const int* cells, const int* live,
    int_row own_zeros, row scores, int width,
) noexcept nogil:
    cdef const Survey* survey = <const Survey*>call.plan
    cdef const Scopes* scopes = call.scopes
    cdef const double* table
    cdef const int* matters
    cdef int entries[LANES]
    cdef int first[LANES]
    cdef int is_zero[LANES]
    cdef int zeros[LANES]
    cdef double total[LANES]
    cdef double value
    cdef Py_ssize_t i, j, r, v, e, at
    cdef int stride
    memset(scores, 0, survey.n_scores * width * sizeof(double))
    memset(own_zeros, 0, scopes.n_variables * width * sizeof(int))
    memset(zeros, 0, sizeof(zeros))
    for j in range(scopes.n_tables):
        find_entries(scopes, j, cells, entries, width)
        table = call.logs + call.table_at[j]
        matters = live + scopes.members[scopes.starts[j]] * <Py_ssize_t>width
        for r in range(width):
            is_zero[r] = matters[r] & (table[entries[r]] == -INFINITY)
            zeros[r] += is_zero[r]
        stride = 1
        for i in range(scopes.starts[j + 1] - 1, scopes.starts[j] - 1, -1):
            v = scopes.members[i]
            if call.is_target[v]:
                for r in range(width):
                    own_zeros[v * width + r] += is_zero[r]
                    first[r] = entries[r] - stride * max(cells[v * width + r], 0)
                for e in range(scopes.cards[v]):
                    at = (survey.score_at[v] + e) * width
                    for r in range(width):
                        value = (table + e * stride)[first[r]]
                        scores[at + r] += value if matters[r] else 0
            stride *= scopes.cards[v]
    for v in range(scopes.n_variables):
        if call.is_target[v]:
            at = survey.score_at[v] * width
            for e in range(scopes.cards[v]):
                for r in range(width):
                    value = -INFINITY if zeros[r] > own_zeros[v * width + r] else 0
                    scores[at + e * width + r] += value
            write_proba(call, rows, n, v, scores + at, total, True, width)


cdef inline void find_sums(
    const Call* call, const int* cells, const int* live, int_row needed, bint always, int width
) noexcept nogil:
    """Which records need a sum."""
    cdef Py_ssize_t v, r
    for r in range(width):
        needed[r] = always
    for v in range(call.scopes.n_variables):
        if call.n_targets > 1 or not call.is_target[v]:
            for r in range(width):
                needed[r] |= live[v * width + r] & (cells[v * width + r] < 0)


cdef inline void survey_group(
    const Call* call, Py_ssize_t first, int_row seen, int_row cells, int_row live, int* spare,
    int width,
) noexcept nogil:
    cdef const Survey* survey = <const Survey*>call.plan
    cdef Py_ssize_t size = call.scopes.n_variables * <Py_ssize_t>width, v, r, i
    cdef Py_ssize_t rows[LANES]
    cdef int left[LANES]
    cdef int n = find_rows(call, first, rows, width), n_left = 0
    if load_group(call, rows, cells, live, width):
        seen[0] |= WRONG
    find_sums(call, cells, live, left, not survey.look_up, width)
    for r in range(n):
        call.left[first + r] = left[r]
        n_left += left[r]
    if n_left:
        for v in range(call.scopes.n_variables):
            for r in range(width):
                i = v * width + r
                seen[i] |= -left[r] & (MATTERS * live[i] | UNOBSERVED * (cells[i] < 0))
    if n_left < n:  # what this writes for the records that are left is replaced later
        if call.n_targets:
            look_up_proba(call, rows, n, cells, live, spare, <double*>(spare + size), width)
        elif call.log_z != NULL:
            look_up_log_prob(call, rows, n, cells, width)


cdef hot survey_task(
    const Call* call, Py_ssize_t first, Py_ssize_t last, char* scratch, double* _counts
) noexcept nogil:
    cdef int width = (<const Survey*>call.plan).width
    cdef Py_ssize_t size = call.scopes.n_variables * <Py_ssize_t>width
    cdef int* seen = <int*>scratch
    while first < last:
        if width == 1:
            survey_group(call, first, seen, seen + size, seen + 2 * size, seen + 3 * size, 1)
        else:
            survey_group(call, first, seen, seen + size, seen + 2 * size, seen + 3 * size, LANES)
        first += width


cdef bint find_roles(const Call* call, Py_ssize_t n_threads, int* roles) noexcept:
    """Gather what the threads saw. False if a cell is out of range."""
    cdef Py_ssize_t v, t, r
    cdef int seen, width = (<const Survey*>call.plan).width
    for v in range(call.scopes.n_variables):
        seen = 0
        for t in range(n_threads):
            for r in range(width):
                seen |= (<int*>(call.scratch + t * call.scratch_size))[v * width + r]
        if seen & WRONG:
            return False
        if call.is_target[v] or call.soft[v] != NULL:
            roles[v] = FREE
        else:
            roles[v] = DROPPED if not seen & MATTERS else FREE if seen & UNOBSERVED else CLAMPED
    return True
