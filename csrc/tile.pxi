# A tile holds LANES blocks of worlds side by side: entry i of lane l is tile[i * LANES + l]. Its
# first rows are the worlds; the rest are their marginals, each summed from a larger one. No lane
# depends on another, so a block's results are the same wherever it falls.

cdef extern from *:
    """
    #ifdef __GNUC__
    #define pdg_prefetch(address) __builtin_prefetch(address)
    #else
    #define pdg_prefetch(address) ((void)0)
    #endif
    """
    void prefetch "pdg_prefetch"(const void* address) nogil

cdef enum:
    LANES = 8  # doubles in a cache line, and in the widest vector
    STRIP = 128  # entries summed side by side: enough to hide the latency of a logarithm

ctypedef fused real:
    float
    double

cdef struct Sums:
    # Sum i is steps[4i:4i+4] = (first row, rows, terms, start). Its row j adds the rows
    # index[start + j] + index[start + rows + k] over the terms k.
    Py_ssize_t block, rows, count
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


cdef inline double floored_log(double x, double floor) noexcept nogil:
    cdef double y = vlog(x)
    return y if x > 0 else floor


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


cdef inline void add_rows(
    const double* tile, const int* bases, Py_ssize_t rows, Py_ssize_t terms, double* out
) noexcept nogil:
    cdef const int* shifts = bases + rows
    cdef const double* row
    cdef double total[LANES]
    cdef Py_ssize_t j, k, lane
    for j in range(rows):
        row = tile + <Py_ssize_t>bases[j] * LANES
        for lane in range(LANES):
            total[lane] = row[lane]
        for k in range(1, terms):
            for lane in range(LANES):
                total[lane] += row[<Py_ssize_t>shifts[k] * LANES + lane]
        for lane in range(LANES):
            out[j * LANES + lane] = total[lane]


cdef hot sum_up(const Sums* sums, double* tile) noexcept nogil:
    """Fill the marginals from the worlds."""
    cdef const int* step
    cdef Py_ssize_t i
    for i in range(sums.count):
        step = sums.steps + 4 * i
        add_rows(tile, sums.index + step[3], step[1], step[2], tile + <Py_ssize_t>step[0] * LANES)


cdef hot spread_down(const Sums* sums, double* tile) noexcept nogil:
    """The transpose of `sum_up`: add each marginal's entry to every world that it covers."""
    cdef const int* step
    cdef const int* bases
    cdef double* row
    cdef double entry[LANES]
    cdef Py_ssize_t i, j, k, lane, rows, terms
    for i in range(sums.count - 1, -1, -1):
        step = sums.steps + 4 * i
        rows, terms, bases = step[1], step[2], sums.index + step[3]
        for j in range(rows):
            for lane in range(LANES):
                entry[lane] = tile[(step[0] + j) * LANES + lane]
            for k in range(terms):
                row = tile + <Py_ssize_t>(bases[j] + bases[rows + k]) * LANES
                for lane in range(LANES):
                    row[lane] += entry[lane]


cdef hot take_logs(const double* x, Py_ssize_t size, double floor, double* out) noexcept nogil:
    """out = log x, with `floor` for log 0."""
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = floored_log(x[i], floor)


cdef hot sum_xlogx(
    const double* tile, Py_ssize_t rows, const Source* ahead, double* out
) noexcept nogil:
    """out[lane] = Σ x log x. Meanwhile the blocks `ahead` are fetched from memory."""
    cdef double total[STRIP]
    cdef Py_ssize_t i, lane, start = 0, size = rows * LANES
    cdef Py_ssize_t item = sizeof(float) if ahead.single else sizeof(double)
    for i in range(STRIP):
        total[i] = 0
    while start < size:
        if ahead.offsets == NULL:
            for lane in range(LANES):
                for i in range(STRIP // LANES // LANES):
                    prefetch(ahead.lanes[lane] + (start // LANES + i * LANES) * item)
        for i in range(min(STRIP, size - start)):
            total[i] += tile[start + i] * floored_log(tile[start + i], 0)
        start += STRIP
    for i in range(STRIP - LANES - 1, -1, -1):
        total[i] += total[i + LANES]
    for lane in range(LANES):
        out[lane] = total[lane]


cdef hot weigh_lanes(
    const double* m, const double* logs, const double* form, Py_ssize_t rows, double* out
) noexcept nogil:
    """out[lane] = Σ m (k log m + c), where `form` holds the rows' k and then their c."""
    cdef double total[LANES]
    cdef Py_ssize_t j, lane
    for lane in range(LANES):
        total[lane] = 0
    for j in range(rows):
        for lane in range(LANES):
            total[lane] += m[j * LANES + lane] * (form[j] * logs[j * LANES + lane] + form[rows + j])
    for lane in range(LANES):
        out[lane] = total[lane]
