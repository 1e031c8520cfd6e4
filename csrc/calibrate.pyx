"""The tree passes, for callers with arrays."""

cimport numpy as cnp

from buffers cimport doubles, new_array
from pdgfast._core.tree cimport EliminationTree

include "passes.pxi"

cnp.import_array()


def calibrate(EliminationTree tree not None, log_tables, int n_threads=1):
    """For μ ∝ exp Σ log_tables: log Z, μ on each table, and each node's log conditional."""
    cdef Arena arena = Arena()
    cdef Passes p
    init_passes(&p, arena, tree.wired(), max(n_threads, 1))
    cdef real* tables = <real*>doubles(log_tables, p.tree.table_entries)
    cdef cnp.ndarray masses = new_array(cnp.NPY_FLOAT64, p.tree.table_entries)
    cdef cnp.ndarray logs = new_array(cnp.NPY_FLOAT64, p.tree.clique_entries)
    cdef double log_z
    with nogil:
        log_z = sum_upward(&p, tables, <real*>cnp.PyArray_DATA(logs))
        marginals(&p, <real*>cnp.PyArray_DATA(masses))
    return log_z, masses, logs
