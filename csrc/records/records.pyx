"""Records against tables of log factors, a group of records to a vector.

Each record gets the same arithmetic whatever its lane, its batch and the number of threads.
Throughout, r is a record's lane, v a variable and e one of its states.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, exp
from libc.stdint cimport int8_t, int16_t, int64_t, uint8_t
from libc.string cimport memset

from ancestors cimport MAX_LANES, mark_parents
from buffers cimport buffer_of, copied, doubles, ints, new_array, read_scopes
from pdgfast._core.arena cimport Arena
from pdgfast._core.buckets cimport Buckets, Factor, Member, Variable, max_factors, plan_buckets
from pdgfast._core.monitor cimport Watch, interrupted, tend
from pdgfast._core.products cimport (
    COUNT, EVIDENCE, LOOKUP, MAX_DIGITS, MAX_SPLITS, PRODUCT, SEED, SLICE, SOFT, TABLE, Digit,
    Lookup, Products, Subproduct, choose_splits,
)
from pdgfast._core.steps cimport (
    CLAMPED, DROPPED, FREE, ONES, Call, Step, Steps, Sweep, Tensor, write_steps,
)
from pdgfast._core.tree cimport EliminationTree
from scopes cimport Scopes, table_size
from threads cimport thread_number
from vecmath cimport hot, vexp, vlog

import numpy as np

cnp.import_array()

cdef extern from *:
    ctypedef double* row "double *__restrict"
    ctypedef int* int_row "int *__restrict"

cdef extern from "lanes.h" nogil:
    void prefetch "pdg_prefetch"(const void* address)
    void keep_loop "pdg_keep_loop"()

cdef enum:
    LANES = MAX_LANES  # records in a group; GCC unrolls a loop of 16 before it can vectorise it
    TASK_WORK = 1 << 17  # operations on a group that make a task: a few hundred microseconds
    ROUND = 64  # tasks for each thread between two looks for Ctrl-C
    ROUND_COUNTS = 1 << 20  # partial counts that each thread may hold in a round
    FEW_STEPS = 8  # that are kept for small calls, whose roles seldom recur
    SAMPLE = 128  # records from which the splits are chosen
    CUT_GROUPS = 16  # for each cut in a task, as the last one is not full
    LINE = 64  # bytes in a cache line


@cython.final
cdef class ScaledFactors:
    """Tables of log factors. In a `network` each scope is (child, *parents), parents first."""

    cdef Arena arena
    cdef Scopes scopes
    cdef bint network
    cdef Py_ssize_t* at  # where each table starts, and the last ends
    cdef double* logs
    cdef double* linear  # scaled so that none exceeds 1
    cdef double log_scale  # what that scaling took out of every world
    cdef double log_least  # no scaled world of positive weight has less
    cdef double log_least_entry  # likewise for a scaled entry
    cdef readonly dict steps  # of recent sweeps
    cdef double steps_size
    cdef dict lookups  # by their products, and whether they are logs

    def __cinit__(self, scopes, log_tables, bint network):
        cdef int j
        cdef Py_ssize_t i
        cdef double top, least
        self.arena, self.network = Arena(), network
        self.steps, self.lookups = {}, {}
        read_scopes(&self.scopes, self.arena, scopes)
        self.at = <Py_ssize_t*>self.arena.take(self.scopes.n_tables + 1, sizeof(Py_ssize_t))
        for j in range(self.scopes.n_tables):
            if not network <= self.scopes.starts[j + 1] - self.scopes.starts[j]:
                raise ValueError("a network's table has no child")
            if table_size(&self.scopes, j) > 1 << 30:
                raise ValueError("a table has more than 2^30 entries")
            self.at[j + 1] = self.at[j] + <Py_ssize_t>table_size(&self.scopes, j)
        cdef Py_ssize_t size = self.at[self.scopes.n_tables]
        cdef const double* given = doubles(log_tables, size)
        self.logs = <double*>self.arena.take(size, sizeof(double))
        self.linear = <double*>self.arena.take(size, sizeof(double))
        for j in range(self.scopes.n_tables):
            top, least = -INFINITY, INFINITY
            for i in range(self.at[j], self.at[j + 1]):
                if given[i] > -INFINITY:
                    top, least = max(top, given[i]), min(least, given[i])
            if network or top == -INFINITY:
                top = 0
            for i in range(self.at[j], self.at[j + 1]):
                self.logs[i], self.linear[i] = given[i], exp(min(given[i] - top, 0))
            self.log_scale += top
            self.log_least += min(least - top, 0)
            self.log_least_entry = min(self.log_least_entry, least - top)

    @property
    def densities(self):
        """Each table's share of entries that are not 0."""
        cdef Py_ssize_t j, i
        result = np.zeros(self.scopes.n_tables)
        cdef double* shares = doubles(result, self.scopes.n_tables)
        for j in range(self.scopes.n_tables):
            for i in range(self.at[j], self.at[j + 1]):
                shares[j] += self.linear[i] > 0
            shares[j] /= self.at[j + 1] - self.at[j]
        return result


ctypedef void (*Task)(const Call*, Py_ssize_t, Py_ssize_t, char*, double*) noexcept nogil


cdef inline Py_ssize_t row_of(const Call* call, Py_ssize_t i) noexcept nogil:
    return i if call.rows == NULL else call.rows[i]


cdef inline int find_rows(
    const Call* call, Py_ssize_t first, Py_ssize_t* rows, int width
) noexcept nogil:
    """The group that starts at `first`, and its size. Spare lanes repeat the last record."""
    cdef int r, n = <int>min(<Py_ssize_t>width, call.n_rows - first)
    for r in range(width):
        rows[r] = row_of(call, first + min(r, n - 1))
    return n


cdef inline bint are_neighbours(const Py_ssize_t* rows) noexcept nogil:
    """Whether a group's rows, which ascend, follow one another."""
    return rows[LANES - 1] - rows[0] == LANES - 1 and rows[LANES - 1] > rows[LANES - 2]


cdef inline void prefetch_next(const void* start, Py_ssize_t size) noexcept nogil:
    """Ask for the `size` bytes that follow the `size` bytes at `start`. They need not exist."""
    cdef Py_ssize_t i
    for i in range((size + LINE - 1) // LINE):
        prefetch(<const char*>start + size + i * LINE)


cdef inline int read_cell(const char* at, int size) noexcept nogil:
    cdef int64_t value
    if size < 8:
        return (<int8_t*>at)[0] if size == 1 else (<int16_t*>at)[0] if size == 2 else (<int*>at)[0]
    value = (<int64_t*>at)[0]
    return <int>value if value == <int>value else -2


cdef inline int cell_of(const Call* call, const char* record, Py_ssize_t v) noexcept nogil:
    return read_cell(record + v * call.variable_stride, call.cell_size)


cdef inline void copy_cells(
    const Call* call, const Py_ssize_t* rows, int_row cells, int size, int width
) noexcept nogil:
    cdef Py_ssize_t step = call.record_stride, stride = call.variable_stride, k, r, v
    cdef const char* at
    cdef const char* four[4]
    if width == 1 or (step == size and are_neighbours(rows)):
        for k in range(call.n_read):
            v = call.read[k]
            at = call.cells + rows[0] * step + v * stride
            for r in range(width):
                cells[v * width + r] = read_cell(at + r * size, size)
        return
    for r in range(0, LANES, 4):
        for k in range(4):
            four[k] = call.cells + rows[r + k] * step
        if stride == size and 0 < step <= LINE * call.n_read and are_neighbours(rows):
            prefetch_next(four[0] + (LANES - 4) * step, 4 * step)
        for k in range(call.n_read):
            v = call.read[k]
            cells[v * width + r] = read_cell(four[0] + v * stride, size)
            cells[v * width + r + 1] = read_cell(four[1] + v * stride, size)
            cells[v * width + r + 2] = read_cell(four[2] + v * stride, size)
            cells[v * width + r + 3] = read_cell(four[3] + v * stride, size)


cdef inline bint load_group(
    const Call* call, const Py_ssize_t* rows, int_row cells, int_row live, int width
) noexcept nogil:
    """The records' cells, and the lanes in which each variable matters.

    Returns whether a cell is out of range. Such a cell reads as missing.
    """
    cdef int wrong[LANES]
    cdef int outside, always, k, v
    cdef unsigned int card
    cdef Py_ssize_t r, at
    if call.cell_size == 1:
        copy_cells(call, rows, cells, 1, width)
    elif call.cell_size == 2:
        copy_cells(call, rows, cells, 2, width)
    elif call.cell_size == 4:
        copy_cells(call, rows, cells, 4, width)
    else:
        copy_cells(call, rows, cells, 8, width)
    memset(wrong, 0, sizeof(wrong))
    for k in range(call.n_read):
        v = call.read[k]
        at, card = <Py_ssize_t>v * width, call.scopes.cards[v]
        always = not call.network or call.is_target[v] or call.soft[v] != NULL
        for r in range(width):
            outside = <unsigned int>cells[at + r] + 1 > card
            wrong[r] |= outside
            cells[at + r] |= -outside
            live[at + r] = always | (cells[at + r] >= 0)
    for k in range(call.n_families):
        mark_parents(call.scopes, call.families[k], live, width)
    outside = 0
    for r in range(width):
        outside |= wrong[r]
    return outside


cdef inline void transpose(row out, row scores, int card) noexcept nogil:
    cdef Py_ssize_t e, r
    for r in range(LANES):
        for e in range(card):
            out[r * card + e] = scores[e * LANES + r]


cdef inline void write_proba(
    const Call* call, const Py_ssize_t* rows, int n, int v, row scores, row total,
    bint logs, int width,
) noexcept nogil:
    """Normalise a target's scores, one row per state, and write them. NaN if `total` is 0."""
    cdef Py_ssize_t card = call.scopes.cards[v], e, r
    cdef double top[LANES]
    cdef double* out
    prefetch_next(call.proba[v] + rows[0] * card, width * card * sizeof(double))
    if logs:
        for r in range(width):
            top[r] = -INFINITY
        for e in range(card):
            for r in range(width):
                top[r] = max(top[r], scores[e * width + r])
        for e in range(card):
            for r in range(width):
                scores[e * width + r] = vexp(scores[e * width + r] - top[r])
    for r in range(width):
        total[r] = scores[r]
    for e in range(1, card):
        for r in range(width):
            total[r] += scores[e * width + r]
    for e in range(card):
        for r in range(width):
            scores[e * width + r] = scores[e * width + r] / total[r] if total[r] > 0 else NAN
    if n == LANES and 2 <= card <= 4 and are_neighbours(rows):
        out = call.proba[v] + rows[0] * card
        if card == 2:
            transpose(out, scores, 2)
        elif card == 3:
            transpose(out, scores, 3)
        else:
            transpose(out, scores, 4)
        return
    for r in range(n):
        out = call.proba[v] + rows[r] * card
        for e in range(card):
            out[e] = scores[e * width + r]


cdef int point_at(Call* call, cnp.ndarray records, Py_ssize_t n_variables) except -1:
    if not (
        cnp.PyArray_NDIM(records) == 2
        and cnp.PyArray_DIM(records, 1) == n_variables
        and cnp.PyArray_ISSIGNED(records)
        and cnp.PyArray_ISBEHAVED_RO(records)
    ):
        raise ValueError("expected aligned signed integers, one column per variable")
    call.cells, call.n_records = cnp.PyArray_BYTES(records), cnp.PyArray_DIM(records, 0)
    call.record_stride = cnp.PyArray_STRIDE(records, 0)
    call.variable_stride = cnp.PyArray_STRIDE(records, 1)
    call.cell_size = cnp.PyArray_ITEMSIZE(records)
    return 0


cdef int visit(Call* call, cnp.ndarray rows) except -1:
    call.rows, call.n_rows = <Py_ssize_t*>buffer_of(rows, cnp.NPY_INTP, len(rows)), len(rows)
    return 0


cdef object aligned_zeros(Py_ssize_t size):
    """Doubles that start at a cache line."""
    array = np.zeros(size + LINE // sizeof(double))
    cdef Py_ssize_t skip = (-<size_t>cnp.PyArray_DATA(array) & (LINE - 1)) // sizeof(double)
    return array[skip:skip + size]


include "records_lookup.pxi"
include "records_sweep.pxi"
include "records_own.pxi"
include "records_labels.pxi"


@cython.final
cdef class RecordBatch:
    """Records, and the arrays that receive their results.

    `soft` and `proba` map a variable's number to an array of (records, states). `counts` is added
    to, and has one entry per table entry.
    """

    cdef Arena arena
    cdef ScaledFactors factors
    cdef Call call
    cdef object arrays
    cdef readonly tuple soft  # the variables that have soft evidence

    def __cinit__(
        self, ScaledFactors factors not None, cnp.ndarray records not None, dict soft not None,
        dict proba not None, log_z=None, counts=None, weights=None,
    ):
        cdef Call* call = &self.call
        self.arena, self.factors, self.soft = Arena(), factors, tuple(soft)
        self.arrays = records, dict(soft), dict(proba), log_z, counts, weights
        point_at(call, records, factors.scopes.n_variables)
        call.scopes, call.network = &factors.scopes, factors.network
        call.table_at, call.logs = factors.at, factors.logs
        call.soft, call.proba, call.any_soft = self.by_variable(soft), self.by_variable(proba), soft
        if log_z is not None:
            call.log_z = doubles(log_z, call.n_records)
        if counts is not None:
            call.n_counts = factors.at[factors.scopes.n_tables]
            call.counts = doubles(counts, call.n_counts)
        if weights is not None:
            call.weights = doubles(weights, call.n_records)

    cdef double** by_variable(self, dict arrays) except NULL:
        cdef const Scopes* scopes = self.call.scopes
        cdef double** pointers = <double**>self.arena.take(scopes.n_variables, sizeof(double*))
        cdef int v
        for v, array in arrays.items():
            if not 0 <= v < scopes.n_variables:
                raise ValueError("no such variable")
            pointers[v] = doubles(array, self.call.n_records * scopes.cards[v])
        return pointers

    cdef object start(self, Call* call, Arena arena, Watch watch, rows, targets, const int* roles):
        """Fill in a call from what all calls share. Returns the array behind `left`."""
        cdef int* is_target = arena.ints(self.call.scopes.n_variables, 0)
        cdef Py_ssize_t i
        cdef int v
        call[0] = self.call
        call.monitor = &watch.monitor
        call.n_rows = call.n_records if rows is None else len(rows)
        if rows is not None:
            call.rows = <Py_ssize_t*>buffer_of(rows, cnp.NPY_INTP, call.n_rows)
            for i in range(call.n_rows):
                if not (call.rows[i - 1] if i else -1) < call.rows[i] < call.n_records:
                    raise ValueError("rows must ascend within the records")
        for v in targets:
            if not 0 <= v < call.scopes.n_variables or call.proba[v] == NULL:
                raise ValueError("a target has no output")
            is_target[v] = True
        call.is_target, call.n_targets = is_target, len(targets)
        call.read = arena.ints(call.scopes.n_variables, 0)
        call.families = arena.ints(call.scopes.n_tables, 0)
        for v in range(call.scopes.n_variables):
            call.read[call.n_read] = v
            call.n_read += roles == NULL or roles[v] != DROPPED
        if call.network:
            for i in range(call.scopes.n_tables - 1, -1, -1):
                v = call.scopes.members[call.scopes.starts[i]]
                call.families[call.n_families] = <int>i
                call.n_families += roles == NULL or roles[v] != DROPPED
        left = new_array(cnp.NPY_BOOL, call.n_rows)  # every kernel fills it
        call.left = <uint8_t*>cnp.PyArray_DATA(left)
        return left

    def survey(self, rows, targets, bint look_up, int n_threads):
        """With `look_up`, answer the records that need no sum; find what the others need.

        Returns which of `rows` are left, and for them each variable's role: 0 if it matters to
        none, 1 if all observe it, and else 2. Returns None if a cell is out of range.
        """
        cdef Arena arena = Arena()
        cdef Watch watch = Watch()
        cdef Call call
        cdef Survey survey
        left = self.start(&call, arena, watch, rows, targets, NULL)
        plan_survey(&survey, &call, arena, look_up)
        scratch = run_tasks(&call, watch, survey_task, survey.work, survey.width, n_threads, True)
        roles = new_array(cnp.NPY_INT32, call.scopes.n_variables)
        if not find_roles(&call, len(scratch), ints(roles, call.scopes.n_variables)):
            return None
        return left, roles

    def each_alone(self, rows, targets, Py_ssize_t room, threads_for):
        """Answer surveyed `rows` by plans of their own, of up to `room` bytes.

        Returns which are left, as they need more room or logarithms. See `sweep` for `threads_for`.
        """
        cdef Arena arena = Arena()
        cdef Watch watch = Watch()
        cdef Call call
        cdef Desk desk
        cdef ScaledFactors factors = self.factors
        cdef Own own = Own(
            factors.linear, factors.log_least_entry > LOG_SAFE, room, 1, factors.log_scale
        )
        cdef int v
        left = self.start(&call, arena, watch, rows, targets, NULL)
        if call.network == (call.counts != NULL) or not 1024 <= room < 1 << 31:
            raise ValueError("expected a network or else counts, and some room")
        if not call.network and (call.any_soft or call.n_targets):
            raise ValueError("soft evidence and targets need a network")
        for v in (*targets, *self.soft):
            own.most_states = max(own.most_states, call.scopes.cards[v])
        call.plan = &own
        call.scratch_size = set_desk(&call, &desk, NULL)
        cdef double work = 4. * OWN_TASK * (1 + call.scopes.n_variables)
        run_tasks(&call, watch, own_task, work, OWN_TASK, threads_for(call.scratch_size), False)
        return left

    def sweep(
        self, Products products not None, roles, rows, targets, bint narrow, double room,
        threads_for, misfits=None,
    ):
        """Answer `rows` by `products`, cut down to the roles that `survey` gave them.

        Their tree must be that of the factors, less any that are dropped. `narrow` takes one record
        at a time, in less memory. `threads_for(bytes)` is told what one thread needs, before that
        is allocated, and gives the number of threads. With `misfits`, one Boolean per record, the
        roles may be those of other rows: the records that it marks are still to be answered.
        `room` is the bytes for the steps of further cuts, and for those kept for later calls.
        """
        cdef Arena arena = Arena()
        cdef Watch watch = Watch()
        cdef Call call
        cdef int n_variables = self.call.scopes.n_variables
        cdef const int* known = ints(roles, n_variables) if misfits is None else NULL
        cdef EliminationTree tree = products.tree
        left = self.start(&call, arena, watch, rows, targets, known)
        if misfits is not None:
            if narrow or call.counts != NULL:
                raise ValueError("this sweep needs the rows' own roles")
            call.misfits = <uint8_t*>buffer_of(misfits, cnp.NPY_BOOL, call.n_records)
        if (tree.scopes.n_variables, tree.scopes.n_tables) != (n_variables, call.scopes.n_tables):
            raise ValueError("the tree is that of other tables")
        if products.n_lookups and (not call.network or call.any_soft or call.n_targets):
            raise ValueError("look-ups serve only a network's plain records")
        cdef ScaledFactors factors = self.factors
        cdef int width = 1 if narrow or (call.n_rows == 1 and misfits is None) else LANES
        kind = products, tuple(targets), self.soft, width, call.counts != NULL
        full = factors.steps_size > room or len(factors.steps) > FEW_STEPS + call.n_rows
        if full and (kind, roles.tobytes()) not in factors.steps:
            factors.steps, factors.steps_size = {}, 0
        cdef Steps whole = self.steps_for(&call, products, roles, kind, width)
        cdef int n_threads = threads_for(whole.size)
        splits = [] if narrow else self.splits(&call, products, whole, room)
        cuts = [whole]
        for v in splits:
            for steps in list(cuts):
                roles = (<Steps>steps).roles.copy()
                roles[v] = CLAMPED
                cuts.append(self.steps_for(&call, products, roles, kind, width))
        for steps in cuts:
            if (<Steps>steps).wire(&call, watch) and not narrow:
                factors.steps[kind, (<Steps>steps).roles.tobytes()] = steps
                factors.steps_size += (<Steps>steps).kept_size
        scratch = self.run(&call, cuts, splits, watch, n_threads, PLAIN, None)
        if not left.any():
            return
        rows = np.flatnonzero(left) if rows is None else rows[left]
        if call.counts != NULL and not (call.network or call.any_soft):
            if exp(factors.log_least_entry) >= SPAN:
                rows = self.count_rescaled(call, whole, rows, left, watch, n_threads, scratch)
        if len(rows):
            visit(&call, rows)
            self.run(&call, cuts, splits, watch, n_threads, LOGS, scratch)

    cdef object count_rescaled(
        self, Call call, Steps steps, rows, left, Watch watch, int n_threads, scratch
    ):
        """Returns the rows that need logs. These spoil the counts, so the others are done again."""
        cdef double* total = call.counts
        cdef Py_ssize_t i
        unfit = rows[:0]
        while len(rows):
            counts = np.zeros(call.n_counts)
            call.counts = doubles(counts, call.n_counts)
            visit(&call, rows)
            self.run(&call, [steps], [], watch, n_threads, RESCALED, scratch)
            failed = left[: len(rows)]
            if not failed.any():
                for i in range(call.n_counts):
                    total[i] += call.counts[i]
                break
            unfit, rows = np.union1d(unfit, rows[failed]), rows[~failed]
        return unfit

    cdef list splits(self, const Call* call, Products products, Steps whole, double room):
        """The variables that sort the records into cuts.

        There are none for counts, whose sums would then depend on how the tasks are cut.
        """
        if call.n_rows < 2 * SAMPLE or call.counts != NULL:
            return []
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_variables = call.scopes.n_variables, i, v
        cdef double* missing = <double*>arena.take(n_variables, sizeof(double))
        cdef double* shares = <double*>arena.take(n_variables, sizeof(double))
        cdef const char* cells
        for i in range(SAMPLE):
            cells = call.cells + row_of(call, i * call.n_rows // SAMPLE) * call.record_stride
            for v in range(n_variables):
                shares[v] += cell_of(call, cells, v) < 0
        for v in range(n_variables):
            missing[v] = whole.sweep.roles[v] == FREE
            shares[v] = 1 if call.is_target[v] or call.soft[v] != NULL else shares[v] / SAMPLE
        return choose_splits(products, missing, shares, call.n_rows, room / whole.kept_size)

    cdef Steps steps_for(self, const Call* call, Products products, roles, kind, int width):
        steps = self.factors.steps.get((kind, roles.tobytes()))
        return steps or write_steps(call, products, roles, width, NULL)

    cdef object run(
        self, Call* call, list cuts, list splits, Watch watch, int n_threads,
        Arithmetic arithmetic, scratch,
    ):
        cdef bint logs = arithmetic == LOGS
        cdef Arena arena = Arena()
        cdef Steps steps = cuts[0]
        cdef Products products = steps.products
        cdef const double* lookups = NULL
        cdef double work = 0
        cdef Cuts plan
        cdef int i, groups, width = steps.sweep.width
        if products.n_lookups:
            entries = self.factors.lookups.get((products, logs))
            if entries is None:
                entries = self.looked_up(call[0], products, watch, logs)
                self.factors.lookups[products, logs] = entries
            lookups = doubles(entries, products.lookup_entries)
        plan.n_splits, plan.sweeps = len(splits), <Sweep*>arena.take(len(cuts), sizeof(Sweep))
        for i in range(plan.n_splits):
            plan.splits[i] = splits[i]
        call.plan, call.scratch_size = &plan, 0
        for i, steps in enumerate(cuts):
            plan.sweeps[i] = self.with_numbers(steps, logs)
            plan.sweeps[i].lookups = lookups
            if arithmetic == RESCALED:
                plan.sweeps[i].rescales, plan.sweeps[i].floor = True, 0
            work += plan.sweeps[i].work / len(cuts)
            call.scratch_size = max(call.scratch_size, steps.scratch_size)
        call.scratch_size += QUEUE_BYTES << plan.n_splits
        if splits:  # a task is some groups for each cut, or else a thread's share
            groups = min(CUT_GROUPS * len(cuts), call.n_rows // n_threads // LANES + 1)
            work, width = work * groups, width * groups
        return run_tasks(call, watch, sweep_task, work, width, n_threads, False, scratch)

    cdef Sweep with_numbers(self, Steps steps, bint logs) noexcept:
        cdef Sweep sweep = steps.sweep
        sweep.logs, sweep.tables = logs, self.factors.logs if logs else self.factors.linear
        sweep.floor = least_safe(&self.call, self.factors, sweep.roles)
        sweep.log_scale, sweep.work = self.factors.log_scale, sweep.work * (LOG_COST if logs else 1)
        return sweep

    cdef object looked_up(self, Call call, Products products, Watch watch, bint logs):
        """The entries of all look-ups."""
        cdef const Lookup* lookup
        cdef const Subproduct* sub
        cdef Steps steps
        cdef Sweep sweep
        cdef int k
        entries = np.empty(products.lookup_entries)
        roles = np.full(call.scopes.n_variables, FREE, np.int32)
        for k in range(products.n_lookups):
            lookup = products.lookups + k
            sub = products.order[lookup.first]
            steps = write_steps(&call, products, roles, LANES, lookup)
            steps.wire(&call, watch)
            sweep, call.plan = self.with_numbers(steps, logs), &sweep
            fill_lookup(
                &call, lookup, sub.n_patterns, <int>sub.axes.size,
                <double*>steps.arena.take(steps.scratch_size, 1),
                doubles(entries, products.lookup_entries) + lookup.at,
            )
        return entries


cdef object run_tasks(
    Call* call, Watch watch, Task task, double work, int width, int n_threads, bint survey,
    scratch=None,
):
    """Visit the rows, where a group of `width` costs `work`. Returns each thread's scratch.

    A task's size does not depend on the threads, and partial counts are added in task order.
    `scratch` is that of an earlier visit with the same needs.
    """
    cdef Py_ssize_t n_counts = 0 if survey else call.n_counts, first, n, t, i
    cdef Py_ssize_t groups = <Py_ssize_t>((TASK_WORK + n_counts) / work) + 1
    cdef Py_ssize_t size = groups * width, n_tasks = (call.n_rows + size - 1) // size
    n_threads = <int>max(1, min(<Py_ssize_t>n_threads, n_tasks))
    call.scratch_size += -call.scratch_size & (LINE - 1)
    if scratch is None or len(scratch) < n_threads:
        shape = n_threads, call.scratch_size + LINE
        scratch = np.zeros(shape, np.uint8) if survey else np.empty(shape, np.uint8)
    call.scratch = cnp.PyArray_BYTES(scratch)
    call.scratch += -<size_t>call.scratch & (LINE - 1)
    if n_tasks == 1:
        with nogil:
            task(call, 0, call.n_rows, call.scratch, call.counts)
        watch.check()
        return scratch
    cdef Py_ssize_t per_round = n_threads * max(
        1, min(<Py_ssize_t>(ROUND * TASK_WORK / (groups * work)), ROUND_COUNTS // (n_counts + 1))
    )
    partial_array = aligned_zeros(min(per_round, n_tasks) * n_counts)
    cdef double* partial = <double*>cnp.PyArray_DATA(partial_array)
    for first in range(0, n_tasks, per_round):
        n = min(per_round, n_tasks - first)
        with nogil:
            for t in prange(n, num_threads=n_threads, schedule="dynamic"):
                memset(partial + t * n_counts, 0, n_counts * sizeof(double))
                task(call, (first + t) * size, min((first + t + 1) * size, call.n_rows),
                     call.scratch + thread_number() * call.scratch_size, partial + t * n_counts)
            for t in range(n):
                for i in range(n_counts):
                    call.counts[i] += partial[t * n_counts + i]
        watch.check()
    return scratch


def sliced_size(EliminationTree tree not None, roles):
    """The entries of all cliques once only free variables remain, and the widest's variables."""
    cdef const int* role = ints(roles, tree.scopes.n_variables)
    cdef const int* starts = tree.order.starts
    cdef const int* cliques = tree.order.cliques
    cdef double total = 0, most = 0, entries
    cdef int n, i, first = 0, last = 0
    for n in range(tree.order.n_steps):
        entries = 1
        for i in range(starts[n], starts[n + 1]):
            if role[cliques[i]] == FREE:
                entries *= tree.scopes.cards[cliques[i]]
        total += entries
        if entries > most:
            most, first, last = entries, starts[n], starts[n + 1]
    return total, [cliques[i] for i in range(first, last) if role[cliques[i]] == FREE]
