cimport cython
from libc.stdint cimport uint8_t

from pdgfast._core.arena cimport Arena
from pdgfast._core.monitor cimport Monitor, Watch
from pdgfast._core.products cimport Kind, Lookup, Products
from scopes cimport Scopes


cdef enum:
    ONES = 0  # the row that holds ones

cdef enum Role:
    DROPPED, CLAMPED, FREE


cdef struct Call:
    const Scopes* scopes
    bint network
    const Py_ssize_t* table_at
    const double* logs
    # The records.
    const char* cells
    Py_ssize_t n_records, record_stride, variable_stride, cell_size
    double** soft  # per variable: its (records, states) likelihoods, or NULL
    double* weights
    bint any_soft
    # The outputs. Each may be NULL.
    double* log_z
    double* counts
    Py_ssize_t n_counts
    double** proba  # per variable
    # The records that the call under way visits, and whether each is left for another.
    const Py_ssize_t* rows  # NULL for all
    Py_ssize_t n_rows
    uint8_t* left
    uint8_t* misfits  # per record, if the roles are a guess
    const int* is_target
    int n_targets, n_read, n_families
    int* read  # the variables that are not dropped
    int* families  # in a network, their tables, children first
    # Its tasks.
    Py_ssize_t scratch_size
    char* scratch
    const void* plan
    Monitor* monitor


cdef struct Tensor:
    # Numbers that lie in rows, one lane per record. A TABLE is read where it is, and a SLICE is
    # the part of a table that each record's clamped cells select. A LOOKUP is the same part of
    # the entries that are kept for the record's pattern.
    Kind kind
    int source  # the variable or the table; for a LOOKUP, the entries of one pattern
    int n_axes, size
    const int* axes  # in C order; only free variables take room
    int at, derivative_at
    bint wanted  # its derivative
    Tensor* a  # a PRODUCT is Σ a·b, and only b may be a TABLE
    Tensor* b
    const int* joint  # the axes of a·b
    int n_joint
    const Lookup* lookup


cdef struct Operand:
    const Tensor* tensor
    int at
    int* outer  # the entry for output s and term t is outer[s] + inner[t]
    int* inner


cdef struct Step:
    Kind kind
    const Tensor* tensor  # for a PRODUCT, the one whose joint axes are run through
    int n_terms
    Operand out, a, b


cdef struct Sweep:
    int width, n_steps
    bint logs, rescales
    Step* steps
    Py_ssize_t n_rows
    int z_at
    const int* roles
    const double* tables
    const double* lookups
    double log_scale, floor, work


@cython.final
cdef class Steps:
    cdef Arena arena
    cdef Products products
    cdef object roles
    cdef bint wired
    cdef Sweep sweep  # without its numbers
    cdef Py_ssize_t scratch_size
    cdef double size  # in bytes, with one thread's scratch
    cdef double kept_size  # and without it

    cdef int wire(self, const Call* call, Watch watch) except -1


cdef Steps write_steps(const Call* call, Products products, roles, int width, const Lookup* only)
