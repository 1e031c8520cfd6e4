# A tile holds LANES blocks of worlds side by side: entry i of lane l is tile[i * LANES + l]. Its
# rows are the worlds and their marginals, each summed from a larger one. No lane depends on
# another, so a block's results are the same wherever it falls.

cdef extern from "lanes.h" nogil:
    enum:
        LANES "PDG_LANES"
    void prefetch "pdg_prefetch"(const void* address)
    double log_ratio "pdg_log_ratio"(double x)
    double mass_log2 "pdg_mass_log2"(double x, double s)
    void row_copy "pdg_row_copy"(double* to, const double* x)
    void row_add "pdg_row_add"(double* to, const double* x)
    void row_scale "pdg_row_scale"(double* to, const double* x)
    void row_add_cost "pdg_row_add_cost"(double* to, const double* x, double c)
    void row_log_ratio "pdg_row_log_ratio"(double* s, const double* x)
    void row_add_xlog2x "pdg_row_add_xlog2x"(
        double* to, const double* x, const double* s, double k, double c
    )
    const double LN2 "0x1.62e42fefa39efp-1"

cdef enum:
    LEAD = 8  # rows; see `add_logs`
    UNROLLED = 6  # terms of a sum whose places are held in registers

ctypedef fused real:
    float
    double

cdef struct Sums:
    # Sum i is steps[4i:4i+4] = (first row, rows, terms, start). Its row j adds the rows
    # index[start + j] + index[start + rows + k] over the terms k. The worlds are the `block` rows
    # from row `worlds` on.
    Py_ssize_t block, worlds, rows, count
    const int* steps
    const int* index

cdef struct Source:
    # Where the lanes' blocks lie. `offsets` are the bytes from a block's start to each of its
    # worlds, or NULL if it is contiguous.
    const char* lanes[LANES]
    const Py_ssize_t* offsets
    bint single


cdef inline double checked(double x) noexcept nogil:
    """A negative entry becomes NaN, so that the total alone tells whether a joint is valid."""
    return x if x >= 0 else NAN


cdef inline void transpose(
    const Source* source, real kind, Py_ssize_t block, double* tile
) noexcept nogil:
    cdef const real* lanes[LANES]
    cdef Py_ssize_t w, lane
    for lane in range(LANES):
        lanes[lane] = <const real*>source.lanes[lane]
    if source.offsets == NULL:
        for w in range(block):
            for lane in range(LANES):
                tile[w * LANES + lane] = checked(lanes[lane][w])
    else:
        for w in range(block):
            for lane in range(LANES):
                kind = (<const real*>(<const char*>lanes[lane] + source.offsets[w]))[0]
                tile[w * LANES + lane] = checked(kind)


cdef hot load(const Source* source, Py_ssize_t block, double* tile) noexcept nogil:
    if source.single:
        transpose(source, <float>0, block, tile)
    else:
        transpose(source, <double>0, block, tile)


cdef inline void store(
    const double* tile, Py_ssize_t block, Py_ssize_t n_lanes, double* out
) noexcept nogil:
    """The reverse of `load`, to consecutive blocks, in strips that stay in the first cache."""
    cdef Py_ssize_t start, lane, w
    for start in range(0, block, 128):
        for lane in range(n_lanes):
            for w in range(start, min(start + 128, block)):
                out[lane * block + w] = tile[w * LANES + lane]


cdef inline void add_rows(
    double* tile, const Sums* sums, const int* step, Py_ssize_t terms
) noexcept nogil:
    cdef Py_ssize_t j, k, rows = step[1]
    cdef double* out = tile + <Py_ssize_t>step[0] * LANES
    cdef const int* bases = sums.index + step[3]
    cdef const int* shifts = bases + rows
    cdef const double* sources[UNROLLED]
    cdef double total[LANES]
    cdef Py_ssize_t at
    for k in range(min(terms, UNROLLED)):
        sources[k] = tile + <Py_ssize_t>shifts[k] * LANES
    for j in range(rows):
        at = <Py_ssize_t>bases[j] * LANES
        row_copy(total, sources[0] + at)
        for k in range(1, min(terms, UNROLLED)):
            row_add(total, sources[k] + at)
        for k in range(UNROLLED, terms):
            row_add(total, tile + at + <Py_ssize_t>shifts[k] * LANES)
        row_copy(out + j * LANES, total)


cdef hot sum_up(const Sums* sums, double* tile) noexcept nogil:
    """Fill the marginals from the worlds."""
    cdef const int* step
    cdef Py_ssize_t i
    for i in range(sums.count):
        step = sums.steps + 4 * i
        if step[2] == 2:  # the commonest counts get unrolled loops
            add_rows(tile, sums, step, 2)
        elif step[2] == 3:
            add_rows(tile, sums, step, 3)
        elif step[2] == 4:
            add_rows(tile, sums, step, 4)
        elif step[2] == 6:
            add_rows(tile, sums, step, 6)
        else:
            add_rows(tile, sums, step, step[2])


cdef hot spread_down(const Sums* sums, double* tile) noexcept nogil:
    """The transpose of `sum_up`: add each marginal's entry to every world that it covers."""
    cdef const int* step
    cdef const int* bases
    cdef double entry[LANES]
    cdef Py_ssize_t i, j, k, rows, terms
    for i in range(sums.count - 1, -1, -1):
        step = sums.steps + 4 * i
        rows, terms, bases = step[1], step[2], sums.index + step[3]
        for j in range(rows):
            row_copy(entry, tile + (step[0] + j) * LANES)
            for k in range(terms):
                row_add(tile + <Py_ssize_t>(bases[j] + bases[rows + k]) * LANES, entry)


cdef hot take_logs(const double* x, Py_ssize_t size, double floor, double* out) noexcept nogil:
    """out = log x, with `floor` for log 0."""
    cdef Py_ssize_t i
    cdef double y
    for i in range(size):
        y = vlog(x[i])
        out[i] = y if x[i] > 0 else floor


cdef inline void add_logs(
    const double* x, Py_ssize_t rows, const double* k, const double* c, bint weighted,
    const Source* ahead, Py_ssize_t fetched, double* total
) noexcept nogil:
    """total[lane] += Σ x (k log₂ x + c) over some rows, with k = 1 and c = 0 unless `weighted`.

    A row's division starts LEAD rows early, so that nothing waits for it. Meanwhile the blocks
    `ahead` are fetched from memory, from their row `fetched` on.
    """
    cdef double ratios[LEAD * LANES]
    cdef double* s
    cdef size_t step = LANES * (sizeof(float) if ahead.single else sizeof(double))
    cdef size_t line = <size_t>ahead.lanes[0] + fetched * step
    cdef Py_ssize_t j
    for j in range(min(LEAD, rows)):
        row_log_ratio(ratios + j * LANES, x + j * LANES)
    for j in range(rows):
        prefetch(<const void*>(line + j * step))
        s = ratios + <size_t>j % LEAD * LANES
        if weighted:
            row_add_xlog2x(total, x + j * LANES, s, k[j], c[j])
        else:
            row_add_xlog2x(total, x + j * LANES, s, 1, -0.0)  # adding -0 costs no instruction
        if j < rows - LEAD:
            row_log_ratio(s, x + (j + LEAD) * LANES)


cdef hot sum_xlogx(
    const double* tile, Py_ssize_t rows, double weight, const Source* ahead, double* out
) noexcept nogil:
    """out[lane] = weight · Σ x log x."""
    cdef double total[LANES]
    cdef Py_ssize_t lane
    memset(total, 0, sizeof(total))
    add_logs(tile, rows, NULL, NULL, False, ahead, 0, total)
    row_copy(out, total)
    for lane in range(LANES):
        out[lane] *= weight * LN2


cdef hot weigh_lanes(
    const double* m, const double* form, Py_ssize_t rows, const int* ends, const Source* ahead,
    Py_ssize_t fetched, double* out
) noexcept nogil:
    """out[lane] += Σ m (k log₂ m + c), where `form` holds the rows' k and then their c.

    From row j up to row ends[j], either every k is 0 or none is.
    """
    cdef double total[LANES]
    cdef Py_ssize_t i, j = 0
    row_copy(total, out)
    while j < rows:
        if form[j] != 0:
            add_logs(
                m + j * LANES, ends[j] - j, form + j, form + rows + j, True, ahead, fetched + j,
                total,
            )
        else:
            for i in range(j, ends[j]):
                row_add_cost(total, m + i * LANES, form[rows + i])
        j = ends[j]
    row_copy(out, total)
