"""Entropies and linear functions of the marginals of dense joints, in one read of each joint.

A joint x is cut into blocks of consecutive worlds, and each block is reduced to marginals in a
tile. Laid end to end, a joint's marginals are a vector m that starts with its total Z. A form is

    F = (Σ_j m_j (k_j log m_j + c_j) + κ Σ_w x_w log x_w) / Z,

given as an array of k, an array of c and the number κ.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport NAN
from libc.string cimport memset

from buffers cimport doubles, ints, new_array
from threads cimport thread_number
from vecmath cimport hot, vlog

include "tile.pxi"

cnp.import_array()

cdef enum:
    MAX_AXES = 64  # NumPy's limit
    STRIP = 32  # entries summed side by side, so that the sum is a vector loop
    TASK = 1 << 16  # worlds that a thread takes at a time, to hide the cost of handing them out

cdef struct Layout:
    # The leading `n_outer` axes of a joint number its blocks. Link t is links[3t:3t+3] = (first
    # row, rows, start). It joins those rows of a tile to the entries of m that begin at
    # start + Σ_a (the block's index on axis a) · strides[a, t].
    Sums sums
    Py_ssize_t blocks, width, n_outer, n_links
    const int* shape
    const int* links
    const int* strides

cdef struct JointBatch:
    const char* data
    Py_ssize_t count  # of blocks, in all joints
    Py_ssize_t strides[MAX_AXES]
    const Py_ssize_t* offsets
    bint single

cdef struct Forms:
    const double* weights  # these and `ends` are as in `weigh_lanes`, for each form in turn
    const int* ends
    Py_ssize_t count
    double kappa  # of the first

cdef struct Tiles:
    double* start
    Py_ssize_t size
    int threads


cdef inline double* own_tile(const Tiles* tiles) noexcept nogil:
    return tiles.start + thread_number() * tiles.size


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef void locate(
    const Layout* layout, const JointBatch* batch, Py_ssize_t first, Source* source
) noexcept nogil:
    """Point the lanes at the blocks from `first` on. Past the end, they repeat the last one."""
    cdef Py_ssize_t lane, axis, rest
    cdef const char* place
    source.offsets, source.single = batch.offsets, batch.single
    for lane in range(LANES):
        rest, place = min(first + lane, batch.count - 1), batch.data
        for axis in range(layout.n_outer - 1, -1, -1):
            place += rest % layout.shape[axis] * batch.strides[axis + 1]
            rest //= layout.shape[axis]
        source.lanes[lane] = place + rest * batch.strides[0]


cdef hot find_entries(const Layout* layout, Py_ssize_t block, int* entries) noexcept nogil:
    """Where in m each link of a block starts."""
    cdef Py_ssize_t t, axis, n = layout.n_links
    cdef int index
    for t in range(n):
        entries[t] = layout.links[3 * t + 2]
    for axis in range(layout.n_outer - 1, -1, -1):
        index = block % layout.shape[axis]
        block //= layout.shape[axis]
        for t in range(n):
            entries[t] += index * layout.strides[axis * n + t]


cdef void read_tile(
    const Layout* layout, const JointBatch* batch, Py_ssize_t first, Source* source, double* tile
) noexcept nogil:
    """Fill the tile from the blocks at `source`; then move that on."""
    load(source, layout.sums.block, tile + layout.sums.worlds * LANES)
    locate(layout, batch, first + LANES, source)
    sum_up(&layout.sums, tile)


cdef void find_runs(const double* k, Py_ssize_t rows, int* ends) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(rows - 1, -1, -1):
        ends[j] = ends[j + 1] if j + 1 < rows and (k[j] == 0) == (k[j + 1] == 0) else j + 1


cdef void score_joints(
    const Layout* layout, const JointBatch* batch, Py_ssize_t first, Py_ssize_t stop,
    const Forms* forms, double* tile, double* out
) noexcept nogil:
    """Z and the forms of joints that are one block each, so that m is the tile's first rows."""
    cdef Py_ssize_t f, lane, worlds, rows = layout.width
    cdef double value[LANES]
    cdef Source source
    locate(layout, batch, first, &source)
    while first < stop:
        read_tile(layout, batch, first, &source, tile)
        for lane in range(min(LANES, stop - first)):
            out[first + lane] = tile[lane]
        for f in range(forms.count):
            worlds = layout.sums.block if f == 0 and forms.kappa != 0 else 0
            sum_xlogx(tile + layout.sums.worlds * LANES, worlds, forms.kappa, &source, value)
            weigh_lanes(
                tile, forms.weights + 2 * f * rows, rows, forms.ends + f * rows, &source, worlds,
                value,
            )
            for lane in range(min(LANES, stop - first)):
                out[(f + 1) * batch.count + first + lane] = value[lane] / tile[lane]
        first += LANES


cdef void fold_blocks(
    const Layout* layout, const JointBatch* batch, Py_ssize_t first, Py_ssize_t stop,
    Py_ssize_t piece, bint entropy, double* tile, double* out
) noexcept nogil:
    """Add each block's marginals and Σ x log x to the row of `out` for its piece, in order."""
    cdef Py_ssize_t pieces = ceil_div(layout.blocks, piece)
    cdef Py_ssize_t lane, item, t, j, within
    cdef int* entries = <int*>(tile + layout.sums.rows * LANES)
    cdef const double* worlds = tile + layout.sums.worlds * LANES
    cdef const double* rows
    cdef double* m
    cdef double xlogx[LANES]
    cdef Source source
    locate(layout, batch, first, &source)
    while first < stop:
        read_tile(layout, batch, first, &source, tile)
        sum_xlogx(worlds, layout.sums.block if entropy else 0, 1, &source, xlogx)
        for lane in range(min(LANES, stop - first)):
            item, within = (first + lane) // layout.blocks, (first + lane) % layout.blocks
            m = out + (item * pieces + within // piece) * (layout.width + 1)
            if within % piece == 0:
                memset(m, 0, (layout.width + 1) * sizeof(double))
            m[layout.width] += xlogx[lane]
            find_entries(layout, within, entries)
            for t in range(layout.n_links):
                rows = tile + <Py_ssize_t>layout.links[3 * t] * LANES + lane
                for j in range(layout.links[3 * t + 1]):
                    m[entries[t] + j] += rows[j * LANES]
        first += LANES


cdef hot weigh_marginals(
    const double* m, const double* form, Py_ssize_t width, double* out
) noexcept nogil:
    """out = Σ m (k log m + c)."""
    cdef double total[STRIP]
    cdef Py_ssize_t i, j, start = 0, half = STRIP // 2
    for i in range(STRIP):
        total[i] = 0
    while start < width:
        for i in range(min(STRIP, width - start)):
            j = start + i
            total[i] += m[j] * (form[j] * LN2 * mass_log2(m[j], log_ratio(m[j])) + form[width + j])
        start += STRIP
    while half:
        for i in range(half):
            total[i] += total[half + i]
        half //= 2
    out[0] = total[0]


cdef hot slope_marginals(
    const double* m, const double* form, Py_ssize_t width, double value, double floor, double* out
) noexcept nogil:
    """out = (k log m + c) / Z, less value / Z on the total, and then 1 / Z."""
    cdef Py_ssize_t j
    cdef double scale = 1 / m[0]
    take_logs(m, width, floor, out)
    for j in range(width):
        out[j] = (form[j] * out[j] + form[width + j]) * scale
    out[0] -= value * scale
    out[width] = scale


cdef hot spread_blocks(
    const Layout* layout, const JointBatch* batch, Py_ssize_t first, Py_ssize_t stop,
    const double* slopes, double kappa, double floor, double* tile, double* out
) noexcept nogil:
    """out_w = κ log x_w / Z + the slopes of the entries of m that cover w."""
    cdef Py_ssize_t block = layout.sums.block, rows = layout.sums.rows, lane, t, j, w
    cdef int* entries = <int*>(tile + rows * LANES)
    cdef const double* slope
    cdef double* worlds = tile + layout.sums.worlds * LANES
    cdef double* row
    cdef double weights[LANES]
    cdef Source source
    memset(weights, 0, sizeof(weights))
    while first < stop:
        memset(tile, 0, rows * LANES * sizeof(double))
        if kappa != 0:
            locate(layout, batch, first, &source)
            load(&source, block, worlds)
            take_logs(worlds, block * LANES, floor, worlds)
            for lane in range(min(LANES, stop - first)):
                slope = slopes + (first + lane) // layout.blocks * (layout.width + 1)
                weights[lane] = kappa * slope[layout.width]
            for w in range(block):
                row_scale(worlds + w * LANES, weights)
        for lane in range(min(LANES, stop - first)):
            slope = slopes + (first + lane) // layout.blocks * (layout.width + 1)
            find_entries(layout, (first + lane) % layout.blocks, entries)
            for t in range(layout.n_links):
                row = tile + <Py_ssize_t>layout.links[3 * t] * LANES + lane
                for j in range(layout.links[3 * t + 1]):
                    row[j * LANES] += slope[entries[t] + j]
        spread_down(&layout.sums, tile)
        store(worlds, block, min(LANES, stop - first), out + first * block)
        first += LANES


@cython.final
cdef class Reader:
    """Reads a batch of float32 or float64 joints, of any strides, as a tiling directs."""

    cdef Layout layout
    cdef JointBatch batch
    cdef object tiling, joints, offsets, scratch
    cdef Py_ssize_t items, task
    cdef int threads

    def __cinit__(self, tiling, cnp.ndarray joints not None, int threads):
        cdef Layout* layout = &self.layout
        cdef int axis, kind = cnp.PyArray_TYPE(joints), n_axes = cnp.PyArray_NDIM(joints)
        if not (
            kind in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
            and cnp.PyArray_ISBEHAVED_RO(joints)
            and n_axes > 0
            and (<object>joints).shape[1:] == tuple(tiling.shape.tolist())
        ):
            raise ValueError(f"expected a batch of aligned floats of shape {tiling.shape}")
        self.tiling, self.joints, self.threads = tiling, joints, threads
        layout.sums.block, layout.sums.rows = tiling.block, tiling.rows
        layout.sums.worlds, layout.sums.count = tiling.worlds, len(tiling.steps)
        layout.sums.steps = ints(tiling.steps, 4 * layout.sums.count)
        layout.sums.index = ints(tiling.lookup, len(tiling.lookup))
        layout.blocks, layout.width = tiling.blocks, tiling.width
        layout.n_outer, layout.n_links = len(tiling.strides), len(tiling.links)
        layout.shape = ints(tiling.shape, n_axes - 1)
        layout.links = ints(tiling.links, 3 * layout.n_links)
        layout.strides = ints(tiling.strides, layout.n_outer * layout.n_links)
        self.items = cnp.PyArray_DIM(joints, 0)
        self.task = LANES * ceil_div(TASK, LANES * layout.sums.rows)
        self.batch.data = cnp.PyArray_BYTES(joints)
        self.batch.count = self.items * layout.blocks
        self.batch.single = kind == cnp.NPY_FLOAT32
        for axis in range(n_axes):
            self.batch.strides[axis] = cnp.PyArray_STRIDE(joints, axis)
        self.batch.offsets = self.find_offsets(n_axes, cnp.PyArray_ITEMSIZE(joints))

    cdef const Py_ssize_t* find_offsets(self, int n_axes, Py_ssize_t item) except? NULL:
        """The bytes from a block's start to each of its worlds; NULL if they are consecutive."""
        cdef Py_ssize_t axis, w, card, size = 1
        cdef bint consecutive = True
        self.offsets = new_array(cnp.NPY_INTP, self.layout.sums.block)
        cdef Py_ssize_t* offsets = <Py_ssize_t*>cnp.PyArray_DATA(self.offsets)
        offsets[0] = 0
        for axis in range(n_axes - 1, self.layout.n_outer, -1):
            card = self.layout.shape[axis - 1]
            consecutive &= self.batch.strides[axis] == size * item
            for w in range(size, size * card):
                offsets[w] = offsets[w - size] + self.batch.strides[axis]
            size *= card
        return NULL if consecutive else offsets

    cdef Tiles new_tiles(self, Py_ssize_t tasks) except *:
        """A tile per thread, starting on a cache line and followed by room for `find_entries`."""
        cdef Tiles tiles
        tiles.threads = max(1, min(self.threads, tasks))
        tiles.size = (self.layout.sums.rows + self.layout.n_links) * LANES
        self.scratch = new_array(cnp.NPY_FLOAT64, tiles.threads * tiles.size + LANES)
        tiles.start = <double*>cnp.PyArray_DATA(self.scratch)
        tiles.start += LANES - <size_t>tiles.start // sizeof(double) % LANES
        return tiles

    cdef int check_range(self, Py_ssize_t first, Py_ssize_t stop) except -1:
        if not 0 <= first < stop <= self.batch.count:
            raise ValueError(f"expected a range within the {self.batch.count} blocks")
        return 0

    def score(self, cnp.ndarray weights not None, double kappa):
        """A row of Z and a row per form, for joints of one block, with k for log₂."""
        cdef Py_ssize_t i, n_forms = len(weights), rows = self.layout.width
        cdef Py_ssize_t tasks = ceil_div(self.items, self.task)
        if self.layout.n_outer or rows > self.layout.sums.rows:
            raise ValueError("expected joints of one block, and forms within their tile")
        runs = new_array(cnp.NPY_INT32, n_forms * rows)
        cdef int* ends = ints(runs, n_forms * rows)
        cdef Forms forms = Forms(doubles(weights, n_forms * 2 * rows), ends, n_forms, kappa)
        for i in range(n_forms):
            find_runs(forms.weights + 2 * i * rows, rows, ends + i * rows)
        result = new_array(cnp.NPY_FLOAT64, (n_forms + 1) * self.items)
        cdef double* out = <double*>cnp.PyArray_DATA(result)
        cdef Tiles tiles = self.new_tiles(tasks)
        for i in prange(tasks, nogil=True, schedule="dynamic", num_threads=tiles.threads):
            score_joints(
                &self.layout, &self.batch, i * self.task, min((i + 1) * self.task, self.items),
                &forms, own_tile(&tiles), out,
            )
        return result.reshape(n_forms + 1, self.items)

    def fold(self, Py_ssize_t first, Py_ssize_t stop, bint entropy, cnp.ndarray partial):
        """Add the blocks from `first` to `stop` to partial[joint, piece]: m, then Σ x log x.

        A piece's first block clears its row. One thread adds up a piece, in order, so the sums do
        not depend on the threads.
        """
        self.check_range(first, stop)
        cdef Py_ssize_t blocks = self.layout.blocks, piece = self.tiling.piece, i, start, end
        cdef Py_ssize_t pieces = ceil_div(blocks, piece)
        cdef double* out = doubles(partial, self.items * pieces * (self.layout.width + 1))
        # A task is one piece of a group of joints; only joints of a single piece are grouped.
        cdef Py_ssize_t span = blocks * (ceil_div(self.task, blocks) if pieces == 1 else 1)
        cdef Py_ssize_t length = span if pieces == 1 else piece
        cdef Py_ssize_t low = first // span * pieces + first % span // length
        cdef Py_ssize_t high = (stop - 1) // span * pieces + (stop - 1) % span // length + 1
        cdef Tiles tiles = self.new_tiles(high - low)
        for i in prange(low, high, nogil=True, schedule="dynamic", num_threads=tiles.threads):
            start = i // pieces * span + i % pieces * length
            end = min(start + length, (i // pieces + 1) * span)
            fold_blocks(
                &self.layout, &self.batch, max(start, first), min(end, stop),
                piece, entropy, own_tile(&tiles), out,
            )

    def spread(
        self, Py_ssize_t first, Py_ssize_t stop, cnp.ndarray slopes, double kappa, double floor,
        cnp.ndarray gradient,
    ):
        """Write the gradient of the blocks from `first` to `stop`, with `floor` for log 0."""
        self.check_range(first, stop)
        cdef Py_ssize_t i, tasks = ceil_div(stop - first, self.task)
        cdef const double* slope = doubles(slopes, self.items * (self.layout.width + 1))
        cdef double* out = doubles(gradient, self.batch.count * self.layout.sums.block)
        cdef Tiles tiles = self.new_tiles(tasks)
        for i in prange(tasks, nogil=True, schedule="dynamic", num_threads=tiles.threads):
            spread_blocks(
                &self.layout, &self.batch, first + i * self.task,
                min(first + (i + 1) * self.task, stop), slope, kappa, floor, own_tile(&tiles), out,
            )


cdef inline int team(int threads, Py_ssize_t entries) noexcept nogil:
    return threads if threads > 1 and entries > TASK else 1


def weigh(cnp.ndarray folded not None, cnp.ndarray forms not None, double kappa, int threads):
    """What `Reader.score` gives, from rows of m and Σ x log x."""
    cdef Py_ssize_t i, f, items = len(folded), n_forms = len(forms)
    cdef Py_ssize_t width = (<object>forms).shape[2]
    cdef const double* rows = doubles(folded, items * (width + 1))
    cdef const double* weights = doubles(forms, n_forms * 2 * width)
    cdef const double* m
    cdef double* value
    result = new_array(cnp.NPY_FLOAT64, (n_forms + 1) * items)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    for i in prange(items, nogil=True, schedule="static", num_threads=team(threads, items * width)):
        m = rows + i * (width + 1)
        out[i] = m[0]
        for f in range(n_forms):
            value = out + (f + 1) * items + i
            weigh_marginals(m, weights + 2 * f * width, width, value)
            value[0] = (value[0] + (kappa * m[width] if f == 0 else 0)) / m[0]
    return result.reshape(n_forms + 1, items)


def slopes(
    cnp.ndarray folded not None, cnp.ndarray form not None, cnp.ndarray values, double floor,
    int threads,
):
    """For each row of m, what each entry adds to the gradient of a form, and then 1 / Z."""
    cdef Py_ssize_t i, start, items = len(folded), width = (<object>form).shape[1]
    cdef const double* rows = doubles(folded, items * (width + 1))
    cdef const double* weights = doubles(form, 2 * width)
    cdef const double* value = doubles(values, items)
    result = new_array(cnp.NPY_FLOAT64, items * (width + 1))
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    for i in prange(items, nogil=True, schedule="static", num_threads=team(threads, items * width)):
        start = i * (width + 1)
        slope_marginals(rows + start, weights, width, value[i], floor, out + start)
    return result
