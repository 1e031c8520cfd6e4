# The E step of a latent class, on lists of the labels that each record has. A label is a variable
# in a state, and has a row of numbers with one lane per class.
#
# Each variable's factor is split as φ(label, class) = m(class) · p(label | class), and every m
# joins the prior. A missing cell then multiplies by 1:
#
#   posterior ∝ prior · Π_labels p,        counts[label] += weight · posterior
#
# The counts of a variable's missing cells are p times what its labels did not get of a class.

cdef extern from "lanes.h" nogil:
    void add_classes "pdg_add_each"(double* to, const double* x, int n)

cdef enum:
    CLASSES = 12  # that go together, at most
    STRIP = 32  # labels of each record in turn: if most are present, their rows stay in the cache
    WHOLE = -1  # in place of a strip's number, for short records


cdef struct Listing:
    const Py_ssize_t* starts  # record i has labels[starts[i]:starts[i + 1]]
    const int* labels
    const int* cards
    const int* lacking  # per variable: whether some record does
    double* rows  # the last is the prior
    double* log_rows
    double log_scale  # taken out of the prior
    Py_ssize_t n_variables, n_lanes, prior_at


cdef hot split_factors(Listing* listing, double* spare) noexcept nogil:
    """Turn the log factors into log p and the log prior, and fill in the plain rows."""
    cdef Py_ssize_t n = listing.n_lanes, v, e, k
    cdef double* prior = listing.log_rows + listing.prior_at
    cdef double* logs = listing.log_rows
    cdef double* rows = listing.rows
    cdef double* top = spare
    cdef double* sums = spare + n
    for v in range(listing.n_variables):
        fill(top, -DBL_MAX, n)
        fill(sums, 0, n)
        for e in range(listing.cards[v]):
            for k in range(n):
                top[k] = max(top[k], logs[e * n + k])
        for e in range(listing.cards[v]):
            for k in range(n):
                rows[e * n + k] = vexp(logs[e * n + k] - top[k])
                sums[k] += rows[e * n + k]
        for k in range(n):
            top[k] += vlog(sums[k])
            prior[k] += top[k]
            top[k], sums[k] = max(top[k], -DBL_MAX), 1 / max(sums[k], 1)
        for e in range(listing.cards[v]):
            for k in range(n):
                logs[k] -= top[k]
                rows[k] *= sums[k]
            logs, rows = logs + n, rows + n
    listing.log_scale = -DBL_MAX
    for k in range(n):
        listing.log_scale = max(listing.log_scale, prior[k])
    for k in range(n):
        prior[k] -= listing.log_scale
        rows[k] = vexp(prior[k])


cdef hot count_missing(const Listing* listing, double* counts, row unseen) noexcept nogil:
    cdef Py_ssize_t n = listing.n_lanes, at = 0, v, e, k
    for v in range(listing.n_variables):
        if listing.lacking[v]:
            for k in range(n):
                unseen[k] = counts[listing.prior_at + k]
            for e in range(listing.cards[v]):
                for k in range(n):
                    unseen[k] -= counts[at + e * n + k]
            for e in range(listing.cards[v]):
                for k in range(n):
                    counts[at + e * n + k] += max(unseen[k], 0) * listing.rows[at + e * n + k]
        at += listing.cards[v] * n


cdef inline void multiply_rows(
    const double* rows, Py_ssize_t n_lanes, const int* labels, const int* end, const double* start,
    double* out, bint logs, int width,
) noexcept nogil:
    """Four rows are multiplied among themselves first, so that few products wait for another."""
    cdef const double* x[4]
    cdef double total[CLASSES]
    cdef Py_ssize_t k, r
    for r in range(width):
        total[r] = start[r] + 0.0
    while end - labels >= 4:
        keep_loop()
        for k in range(4):
            x[k] = rows + labels[k] * n_lanes
        for r in range(width):
            if logs:
                total[r] += (x[0][r] + x[1][r]) + (x[2][r] + x[3][r])
            else:
                total[r] *= (x[0][r] * x[1][r]) * (x[2][r] * x[3][r])
        labels += 4
    while labels < end:
        keep_loop()
        x[0], labels = rows + labels[0] * n_lanes, labels + 1
        for r in range(width):
            total[r] = total[r] + x[0][r] if logs else total[r] * x[0][r]
    for r in range(width):
        out[r] = total[r] + 0.0


cdef inline void count_labels(
    double* counts, Py_ssize_t n_lanes, const int* labels, const int* end, const double* posterior,
    int width,
) noexcept nogil:
    cdef double shares[CLASSES]
    cdef Py_ssize_t r, k
    for r in range(width):
        shares[r] = posterior[r] + 0.0
    while end - labels >= 4:
        keep_loop()
        for k in range(4):
            add_classes(counts + labels[k] * n_lanes, shares, width)
        labels += 4
    while labels < end:
        keep_loop()
        add_classes(counts + labels[0] * n_lanes, shares, width)
        labels += 1


cdef inline void visit_strip(
    const Listing* listing, const Py_ssize_t* starts, Py_ssize_t n, Py_ssize_t strip,
    double* classes, double* counts, bint logs, Py_ssize_t n_lanes, int width,
) noexcept nogil:
    cdef const double* rows = listing.log_rows if logs else listing.rows
    cdef const int* labels
    cdef const int* end
    cdef double* out
    cdef Py_ssize_t r, k
    for r in range(n):
        labels, end = listing.labels + starts[r], listing.labels + starts[r + 1]
        if strip != WHOLE:
            labels += min(strip * STRIP, end - labels)
            end = labels + min(<Py_ssize_t>STRIP, end - labels)
            if counts != NULL:
                prefetch_next(labels + starts[n] - starts[0] - STRIP, STRIP * sizeof(int))
        for k in range(n_lanes // width):
            out = classes + r * n_lanes + k * width
            if counts != NULL:
                count_labels(counts + k * width, n_lanes, labels, end, out, width)
            else:
                multiply_rows(
                    rows + k * width, n_lanes, labels, end,
                    out if strip > 0 else <double*>rows + listing.prior_at + k * width,
                    out, logs, width,
                )


cdef inline void visit_labels(
    const Listing* listing, Py_ssize_t first, Py_ssize_t n, double* classes, double* counts,
    bint logs, Py_ssize_t n_lanes, int width,
) noexcept nogil:
    """Multiply the rows of n records into their `classes`, or else add these to the `counts`."""
    cdef const Py_ssize_t* starts = listing.starts + first
    cdef Py_ssize_t strip, r, longest = 0
    if starts[n] - starts[0] <= n * STRIP:
        visit_strip(listing, starts, n, WHOLE, classes, counts, logs, n_lanes, width)
        return
    for r in range(n):
        longest = max(longest, starts[r + 1] - starts[r])
    for strip in range((longest + STRIP - 1) // STRIP):
        visit_strip(listing, starts, n, strip, classes, counts, logs, n_lanes, width)


cdef inline double sum_classes(const double* x, Py_ssize_t n_lanes) noexcept nogil:
    cdef double four[4]
    cdef Py_ssize_t k
    for k in range(4):
        four[k] = x[k]
    for k in range(1, n_lanes // 4):
        add_classes(four, x + 4 * k, 4)
    return (four[0] + four[2]) + (four[1] + four[3])


cdef inline double weigh_in_logs(
    const Listing* listing, Py_ssize_t place, double* classes, Py_ssize_t n_lanes, int width
) noexcept nogil:
    """A record's classes, over the largest, whose log this returns."""
    cdef double top = -INFINITY
    cdef Py_ssize_t k
    visit_labels(listing, place, 1, classes, NULL, True, n_lanes, width)
    for k in range(n_lanes):
        top = max(top, classes[k])
    for k in range(n_lanes):
        classes[k] = vexp(classes[k] - top)
    return top


cdef inline void count_classes(
    double* counts, const double* classes, Py_ssize_t n, Py_ssize_t n_lanes, int width
) noexcept nogil:
    """Add n records' classes, whose sum stays in registers meanwhile."""
    cdef double total[CLASSES]
    cdef Py_ssize_t r, k
    for k in range(n_lanes // width):
        fill(total, 0, width)
        for r in range(n):
            keep_loop()
            add_classes(total, classes + r * n_lanes + k * width, width)
        add_classes(counts + k * width, total, width)


cdef inline void classify(
    const Call* call, Py_ssize_t first, Py_ssize_t last, double* classes, double* counts,
    Py_ssize_t n_lanes, int width,
) noexcept nogil:
    cdef Listing listing = (<const Listing*>call.plan)[0]
    cdef double totals[LANES]
    cdef double log_z[LANES]
    cdef double weight
    cdef Py_ssize_t r, k, n
    while first < last:
        n = min(last - first, <Py_ssize_t>LANES)
        visit_labels(&listing, first, n, classes, NULL, False, n_lanes, width)
        for r in range(LANES):
            keep_loop()
            totals[r], log_z[r] = sum_classes(classes + min(r, n - 1) * n_lanes, n_lanes), 0
        for r in range(n):
            if totals[r] < SAFE:
                log_z[r] = weigh_in_logs(&listing, first + r, classes + r * n_lanes, n_lanes, width)
                totals[r] = sum_classes(classes + r * n_lanes, n_lanes)
        for r in range(LANES):
            log_z[r] += vlog(totals[r]) + listing.log_scale
            totals[r] = 1 / totals[r] if totals[r] > 0 else 0
        for r in range(n):
            keep_loop()
            call.log_z[first + r], weight = log_z[r], call.weights[first + r]
            for k in range(r * n_lanes, (r + 1) * n_lanes):
                classes[k] = classes[k] * totals[r] * weight
        count_classes(counts + listing.prior_at, classes, n, n_lanes, width)
        visit_labels(&listing, first, n, classes, counts, False, n_lanes, width)
        first += LANES


cdef hot labels_task(
    const Call* call, Py_ssize_t first, Py_ssize_t last, char* scratch, double* counts
) noexcept nogil:
    """Each call is compiled for its own constants."""
    cdef Py_ssize_t n_lanes = (<const Listing*>call.plan).n_lanes
    if n_lanes == 4:
        classify(call, first, last, <double*>scratch, counts, 4, 4)
    elif n_lanes == 8:
        classify(call, first, last, <double*>scratch, counts, 8, 8)
    elif n_lanes == CLASSES:
        classify(call, first, last, <double*>scratch, counts, CLASSES, CLASSES)
    else:
        classify(call, first, last, <double*>scratch, counts, n_lanes, 8)


@cython.final
cdef class LabelLists:
    """Records as lists of labels, which are numbered through the states of each variable in turn.

    They are fastest in order of length, as the processor then foresees where each ends.
    """

    cdef Arena arena
    cdef Listing listing
    cdef Py_ssize_t n_labels, n_records

    def __cinit__(self, cards, cnp.ndarray records not None):
        cdef Py_ssize_t n_variables = len(cards), n = len(records), at = 0, place, v
        cdef const char* cells
        cdef Call call
        cdef int cell, label
        point_at(&call, records, n_variables)
        self.arena, self.n_labels, self.n_records = Arena(), cards.sum(dtype=np.int64), n
        cdef const int* card = copied(self.arena, cards)
        cdef int* lacking = self.arena.ints(n_variables, 0)
        if cards.ndim != 1 or cards.min(initial=1) < 1 or self.n_labels >> 31:
            raise ValueError("expected fewer than 2^31 labels, and some for each variable")
        cdef Py_ssize_t room = np.count_nonzero(records >= 0)
        cdef Py_ssize_t* starts = <Py_ssize_t*>self.arena.take(n + 1, sizeof(Py_ssize_t))
        cdef int* labels = self.arena.ints(room + 1, 0)
        for place in range(n):
            cells, label = call.cells + place * call.record_stride, 0
            for v in range(n_variables):
                cell = cell_of(&call, cells, v)
                if not -1 <= cell < card[v] or at > room:
                    raise ValueError("a cell is out of range")
                labels[at], at, label = label + max(cell, 0), at + (cell >= 0), label + card[v]
                lacking[v] |= cell < 0
            starts[place + 1] = at
        self.listing.starts, self.listing.labels = starts, labels
        self.listing.cards, self.listing.lacking = card, lacking
        self.listing.n_variables = n_variables

    @staticmethod
    def lanes(Py_ssize_t n_classes):
        """The width to which a row is padded."""
        return n_classes + (-n_classes & (3 if n_classes <= CLASSES else 7))

    def expect(self, logs, weights, int n_threads):
        """The expected counts, and each record's log Z.

        The log factors, which are overwritten, have a row for each label and a last for the prior,
        and a column for each class, padded with -inf. The counts have the same shape.
        """
        cdef Py_ssize_t n_rows = self.n_labels + 1, n_lanes = self.lanes(max(logs.shape[1], 1))
        cdef Listing listing = self.listing
        cdef Arena arena = Arena()
        cdef Watch watch = Watch()
        cdef Call call
        memset(&call, 0, sizeof(Call))
        listing.n_lanes = n_lanes
        listing.prior_at, call.n_counts = self.n_labels * n_lanes, n_rows * n_lanes
        rows, counts = aligned_zeros(2 * call.n_counts).reshape(2, n_rows, n_lanes)
        listing.log_rows, listing.rows = doubles(logs, call.n_counts), doubles(rows, call.n_counts)
        cdef double* spare = <double*>arena.take(2 * n_lanes, sizeof(double))
        split_factors(&listing, spare)
        call.n_rows = self.n_records
        log_z = np.empty(call.n_rows)
        call.log_z, call.weights = doubles(log_z, call.n_rows), doubles(weights, call.n_rows)
        call.counts, call.plan = doubles(counts, call.n_counts), &listing
        call.scratch_size = LANES * n_lanes * sizeof(double)
        cdef double work = n_lanes * (4. + listing.starts[call.n_rows] / (1. + call.n_rows))
        run_tasks(&call, watch, labels_task, work, LANES, n_threads, False)
        count_missing(&listing, call.counts, spare)
        return counts, log_z
