"""Cuts rows of CSV text into cells, and numbers the distinct texts of each column.

General readers spend most of their time on mispredicted branches, as cells are short and often
empty. Here no branch depends on the length of a short cell, or on whether it is quoted.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from buffers cimport buffer_of, new_array
from pdgfast._core.arena cimport Arena
from vecmath cimport hot

cnp.import_array()

# The states of the cutter. A byte's moves from all five lie in one word, and a state is the shift
# that brings its own to the front. A move is the next state and some flags.
cdef enum:
    START = 0  # of a cell
    PLAIN = 12  # a quote is text here
    QUOTED = 24
    CLOSED = 36  # after a quote within quotes: a second one is text
    AFTER_CR = 48
    STATE = 63
    KEEP = 64  # the byte belongs to the cell, or ends it
    END_CELL = 128
    END_ROW = 256

cdef enum:
    HEAD = 16  # bytes of a cell that are compared as two words
    STRIP = 128  # rows that are numbered in every column while they are in the cache

cdef uint64_t MIX = 0x9E3779B97F4A7C15ULL, OTHER_MIX = 0xBF58476D1CE4E5B9ULL
cdef unsigned char[2 * HEAD] MASKS  # from MASKS + HEAD - n on, n bytes are set
memset(MASKS, 255, HEAD)
cdef uint64_t EACH_BYTE = 0x0101010101010101ULL
cdef int32_t[256][8] PLACES  # by `matches`: 1 + the position of each matching byte
cdef unsigned char[256] N_PLACES

cdef struct Label:
    uint64_t low, high  # the head, filled up with zeros
    int32_t start, size

cdef struct Index:
    int* slots  # a hash table of 2^bits numbers of labels, or -1
    Py_ssize_t bits
    Label* labels  # with room for half as many
    Py_ssize_t n_labels


cdef uint64_t move_of(uint64_t state, int byte, int separator) noexcept nogil:
    if state == QUOTED:
        return CLOSED if byte == c'"' else QUOTED | KEEP
    if byte == c'"' and state != PLAIN:
        return QUOTED | KEEP if state == CLOSED else QUOTED
    if byte == c"\n":
        return START if state == AFTER_CR else START | KEEP | END_CELL | END_ROW
    if byte == c"\r":
        return AFTER_CR | KEEP | END_CELL | END_ROW
    return START | KEEP | END_CELL if byte == separator else PLAIN | KEEP


cdef inline uint64_t word_at(const unsigned char* text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, sizeof(word))
    return word


cdef inline size_t matches(uint64_t word, int byte) noexcept nogil:
    """Eight bits, one for each byte of the word, that are set where it is `byte`."""
    cdef uint64_t other = word ^ byte * EACH_BYTE, low = 0x7F * EACH_BYTE
    return (~((other & low) + low | other | low) >> 7) * 0x0102040810204080ULL >> 56


cdef void fill_places() noexcept:
    cdef unsigned char[8] text
    cdef size_t pattern, found, i
    for pattern in range(256):
        for i in range(8):
            text[i] = pattern >> i & 1
        found = matches(word_at(text), 1)
        for i in range(8):
            PLACES[found][N_PLACES[found]] = i + 1
            N_PLACES[found] += text[i]


fill_places()


cdef inline Label label_of(const unsigned char* text, int32_t start, int32_t size) noexcept nogil:
    cdef const unsigned char* mask = &MASKS[HEAD - min(size, <int32_t>HEAD)]
    return Label(
        word_at(text + start) & word_at(mask), word_at(text + start + 8) & word_at(mask + 8),
        start, size,
    )


cdef inline uint64_t hash_of(const unsigned char* text, const Label* label) noexcept nogil:
    """Its leading bits depend on every byte."""
    cdef uint64_t code = (label.low + label.size) * MIX + label.high * OTHER_MIX
    cdef int32_t at = HEAD
    while at < label.size:
        code = (code ^ code >> 32 ^ word_at(text + label.start + min(at, label.size - 8))) * MIX
        at += 8
    return code


cdef inline bint same(const unsigned char* text, const Label* a, const Label* b) noexcept nogil:
    if (a.low ^ b.low) | (a.high ^ b.high) | <uint64_t>(a.size ^ b.size):
        return False
    return a.size <= HEAD or memcmp(text + a.start, text + b.start, a.size) == 0


cdef inline int32_t code_of(Index* index, const unsigned char* text, Label label) noexcept nogil:
    """The label's number. A new one gets the next."""
    cdef size_t slot = hash_of(text, &label) >> (64 - index.bits)
    while index.slots[slot] >= 0:
        if same(text, &label, index.labels + index.slots[slot]):
            return index.slots[slot]
        slot = (slot + 1) & ((<size_t>1 << index.bits) - 1)
    index.slots[slot], index.labels[index.n_labels] = index.n_labels, label
    index.n_labels += 1
    return index.n_labels - 1


cdef int make_room(Index* index, Arena arena, const unsigned char* text, Py_ssize_t n) except -1:
    """Move to a table that can take n more labels."""
    cdef Index old = index[0]
    cdef Py_ssize_t i
    while <Py_ssize_t>1 << index.bits < 4 * (old.n_labels + n):
        index.bits += 1
    index.slots, index.n_labels = arena.ints(<Py_ssize_t>1 << index.bits, -1), 0
    index.labels = <Label*>arena.take(<Py_ssize_t>1 << (index.bits - 1), sizeof(Label))
    for i in range(old.n_labels):
        code_of(index, text, old.labels[i])
    return 0


cdef hot number_cells(
    Index* index, const unsigned char* text, const int32_t* bound, Py_ssize_t stride,
    Py_ssize_t n_rows, int32_t* codes,
) noexcept nogil:
    """Until a cell is longer than a word, as in most columns none is, a shorter loop will do."""
    cdef Index own = index[0]  # in registers
    cdef const int32_t* end = codes + n_rows
    cdef uint64_t size, word
    while codes < end:
        size = bound[1] - bound[0] - 1
        if size > 8:
            break
        word = word_at(text + bound[0]) & word_at(&MASKS[HEAD - size])
        codes[0] = code_of(&own, text, Label(word, 0, bound[0], size))
        codes, bound = codes + 1, bound + stride
    while codes < end:
        codes[0] = code_of(&own, text, label_of(text, bound[0], bound[1] - bound[0] - 1))
        codes, bound = codes + 1, bound + stride
    index[0] = own


@cython.final
cdef class Cells:
    """The cells of whole rows, without their quotes. The last row needs no line break.

    Cutting stops after `n_rows` rows, at one that has not `n_columns` cells: `ragged` is how many
    it has, or 0 if there is no such row.
    """

    cdef readonly Py_ssize_t n_rows, n_columns, ragged
    cdef cnp.ndarray text, bounds  # cell i is text[bounds[i]:bounds[i + 1] - 1]

    def __cinit__(self, cnp.ndarray rows not None, int separator, int n_columns):
        cdef Py_ssize_t size = cnp.PyArray_SIZE(rows)
        cdef const unsigned char* data = <unsigned char*>buffer_of(rows, cnp.NPY_UINT8, size)
        if not (0 < size < 1 << 30 and n_columns > 0):
            raise ValueError("expected some columns, and some rows of less than a gigabyte")
        self.n_columns = n_columns
        self.text = new_array(cnp.NPY_UINT8, size + 1 + HEAD)
        self.bounds = new_array(cnp.NPY_INT32, size + 2 + 8)  # `cut_plain` writes ahead
        cdef unsigned char* text = <unsigned char*>cnp.PyArray_DATA(self.text)
        cdef int32_t* bounds = <int32_t*>cnp.PyArray_DATA(self.bounds)
        with nogil:
            memcpy(text, data, size)
            memset(text + size, 0, HEAD + 1)
            if text[size - 1] != c"\n":
                text[size], size = c"\n", size + 1
            bounds[0] = 0
            if memchr(text, c'"', size) or memchr(text, c"\r", size):
                self.cut(text, size, separator, bounds + 1)
            else:
                self.cut_plain(text, size, separator, bounds + 1)

    cdef void cut(
        self, unsigned char* text, Py_ssize_t size, int separator, int32_t* ends
    ) noexcept nogil:
        """Drop the bytes that belong to no cell, and note where each cell ends."""
        cdef uint64_t[256] moves
        cdef uint64_t move = START, state
        cdef Py_ssize_t i, kept = 0, cell = 0
        for i in range(256):
            moves[i] = 0
            for state in range(0, 60, 12):  # all five
                moves[i] |= move_of(state, i, separator) << state
        for i in range(size):
            move, text[kept] = moves[text[i]] >> (move & STATE), text[i]
            kept += (move & KEEP) != 0
            ends[cell] = kept
            cell += (move & END_CELL) != 0
            if move & END_ROW and not self.end_row(cell):
                return

    cdef void cut_plain(
        self, const unsigned char* text, Py_ssize_t size, int separator, int32_t* ends
    ) noexcept nogil:
        """The same a word at a time, for text that has no quote and no carriage return."""
        cdef Py_ssize_t i, k, start = 0, stop, cell = 0
        cdef size_t found
        while start < size:
            stop = <const unsigned char*>memchr(text + start, c"\n", size - start) - text
            for i in range(start, stop, 8):
                found = matches(word_at(text + i), separator)
                for k in range(8):
                    ends[cell + k] = <int32_t>i + PLACES[found][k]
                cell += N_PLACES[found]
            while ends[cell - 1] > stop:  # the last word reached into the next row
                cell -= 1
            ends[cell] = start = stop + 1
            cell += 1
            if not self.end_row(cell):
                return

    cdef inline bint end_row(self, Py_ssize_t n_cells) noexcept nogil:
        if n_cells != (self.n_rows + 1) * self.n_columns:
            self.ragged = n_cells - self.n_rows * self.n_columns
            return False
        self.n_rows += 1
        return True

    def columns(self, wanted):
        """For each: its codes, and the offsets and bytes of its texts, as Arrow holds them."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t n = len(wanted), i, first = 0, rows
        cdef int* places = arena.ints(n, 0)
        for i in range(n):
            if not 0 <= wanted[i] < self.n_columns:
                raise IndexError(f"there is no column {wanted[i]}")
            places[i] = wanted[i]
        cdef Index* indexes = <Index*>arena.take(n, sizeof(Index))
        codes = new_array(cnp.NPY_INT32, n * self.n_rows).reshape(n, self.n_rows)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
        cdef const unsigned char* text = <unsigned char*>cnp.PyArray_DATA(self.text)
        cdef const int32_t* bounds = <int32_t*>cnp.PyArray_DATA(self.bounds)
        with nogil:
            while first < self.n_rows:
                rows = min(STRIP, self.n_rows - first)
                for i in range(n):
                    if <Py_ssize_t>1 << indexes[i].bits < 2 * (indexes[i].n_labels + rows):
                        with gil:
                            make_room(indexes + i, arena, text, rows)
                    number_cells(
                        indexes + i, text, bounds + first * self.n_columns + places[i],
                        self.n_columns, rows, out + i * self.n_rows + first,
                    )
                first += rows
        return [(codes[i], *joined(text, indexes[i].labels, indexes[i].n_labels)) for i in range(n)]


cdef tuple joined(const unsigned char* text, const Label* labels, Py_ssize_t n):
    """Where each label starts, and the labels end to end."""
    cdef cnp.ndarray offsets = new_array(cnp.NPY_INT32, n + 1)
    cdef int32_t* starts = <int32_t*>cnp.PyArray_DATA(offsets)
    cdef Py_ssize_t i
    starts[0] = 0
    for i in range(n):
        starts[i + 1] = starts[i] + labels[i].size
    cdef cnp.ndarray data = new_array(cnp.NPY_UINT8, starts[n])
    for i in range(n):
        memcpy(cnp.PyArray_BYTES(data) + starts[i], text + labels[i].start, labels[i].size)
    return offsets, data
