"""Probability tables: checking their rows, and laying them end to end."""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.string cimport memcpy

from buffers cimport doubles, ints, new_array

cnp.import_array()


def rescale_rows(cnp.ndarray table not None, Py_ssize_t width, double slack):
    """Divide each row of `width` entries by its sum, in place.

    Returns the first row that has a NaN or negative entry or misses 1 by more than `slack`,
    else -1. A row within rounding of 1 is left alone, so a second call changes no bit.
    """
    cdef Py_ssize_t size = cnp.PyArray_SIZE(table), row, t
    cdef double* p = doubles(table, size)
    cdef double total, rounding = (width + 1) * DBL_EPSILON
    if width < 1 or size % width or not cnp.PyArray_ISWRITEABLE(table):
        raise ValueError(f"expected writeable rows of {width} entries")
    for row in range(size // width):
        total = 0
        for t in range(width):
            if not p[t] >= 0:
                return row
            total += p[t]
        if not fabs(total - 1) <= slack + rounding:
            return row
        if fabs(total - 1) > rounding:
            for t in range(width):
                p[t] /= total
        p += width
    return -1


def normalised_rows(cnp.ndarray values not None, cnp.ndarray widths not None, otherwise):
    """Rows of these widths, each over its sum. One that sums to 0 is taken from `otherwise`."""
    cdef Py_ssize_t size = len(values), at = 0, row, t
    cdef const int* width = ints(widths, len(widths))
    cdef const double* p = doubles(values, size)
    cdef const double* spare = doubles(otherwise, size)
    result = new_array(cnp.NPY_FLOAT64, size)
    cdef double* out = doubles(result, size)
    cdef double total
    for row in range(len(widths)):
        if not 0 < width[row] <= size - at:
            raise ValueError("the rows exceed the values")
        total = 0
        for t in range(at, at + width[row]):
            total += p[t]
        for t in range(at, at + width[row]):
            out[t] = p[t] / total
        if total == 0:
            memcpy(out + at, spare + at, width[row] * sizeof(double))
        at += width[row]
    return result[:at]


def flat_arrays(dict variables not None, dict positions not None, tuple edges not None):
    """The arrays of a `Packed`: (cards, starts, members), n_given, tables, alpha and beta."""
    cdef Py_ssize_t m = len(edges), n_entries = 0, j, size
    cdef cnp.ndarray table
    cdef list members = [], tables = []
    starts, n_given = new_array(cnp.NPY_INT32, m + 1), new_array(cnp.NPY_INT32, m)
    alpha, beta = new_array(cnp.NPY_FLOAT64, m), new_array(cnp.NPY_FLOAT64, m)
    cdef int* start_of = ints(starts, m + 1)
    cdef int* n_given_of = ints(n_given, m)
    cdef double* alpha_of = doubles(alpha, m)
    cdef double* beta_of = doubles(beta, m)
    start_of[0] = 0
    for j, edge in enumerate(edges):
        for name in edge.given:
            members.append(positions[name])
        n_given_of[j] = len(members) - start_of[j]
        for name in edge.target:
            members.append(positions[name])
        start_of[j + 1], alpha_of[j], beta_of[j] = len(members), edge.alpha, edge.beta
        table = cnp.PyArray_FROM_OTF(edge.table, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
        tables.append(table)
        n_entries += cnp.PyArray_SIZE(table)
    entries = new_array(cnp.NPY_FLOAT64, n_entries)
    cdef double* at = doubles(entries, n_entries)
    for table in tables:
        size = cnp.PyArray_SIZE(table)
        memcpy(at, cnp.PyArray_DATA(table), size * sizeof(double))
        at += size
    cnp.PyArray_CLEARFLAGS(entries, cnp.NPY_ARRAY_WRITEABLE)
    cards = [len(states) for states in variables.values()]
    return (int_array(cards), starts, int_array(members)), n_given, entries, alpha, beta


cdef cnp.ndarray int_array(list values):
    cdef cnp.ndarray array = new_array(cnp.NPY_INT32, len(values))
    cdef int* entries = ints(array, len(values))
    cdef Py_ssize_t i
    for i in range(len(values)):
        entries[i] = values[i]
    return array
