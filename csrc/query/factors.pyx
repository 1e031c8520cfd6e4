"""Choosing among log tables, and slicing evidence out of them.

`states` has a state for each observed variable and -1 for the others. A choice of tables is a
`bytes` with 1 for each that is chosen, so that it can be the key of a cache.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy

from ancestors cimport mark_parents
from buffers cimport doubles, ints, new_array, read_scopes
from pdgfast._core.arena cimport Arena
from pdgfast._core.peel cimport FREE, Reduction, reduce_structure
from scopes cimport Scopes, root_of, table_size

cnp.import_array()


cdef double* copy_slice(
    const double* table, Py_ssize_t size, const int* axes, const int* end,
    const int* cards, const int* states, double* out,
) noexcept:
    """Copy the entries that agree with `states`, and return where the copy ends."""
    cdef Py_ssize_t state
    while axes < end and states[(end - 1)[0]] < 0:
        end -= 1
    while axes < end and (states[axes[0]] >= 0 or cards[axes[0]] == 1):
        size //= cards[axes[0]]
        table += max(states[axes[0]], 0) * size
        axes += 1
    if axes == end:
        memcpy(out, table, size * sizeof(double))
        return out + size
    size //= cards[axes[0]]
    for state in range(cards[axes[0]]):
        out = copy_slice(table + state * size, size, axes + 1, end, cards, states, out)
    return out


@cython.final
cdef class Factors:
    """Log tables laid end to end. `ancestral` and `relevant` need them to be a network."""

    cdef Arena arena
    cdef Scopes scopes
    cdef cnp.ndarray owner
    cdef const double* values
    cdef Py_ssize_t* offsets

    def __cinit__(self, scopes, log_tables):
        self.arena = Arena()
        read_scopes(&self.scopes, self.arena, scopes)
        cdef int j, n = self.scopes.n_tables
        self.offsets = <Py_ssize_t*>self.arena.take(n + 1, sizeof(Py_ssize_t))
        for j in range(n):
            if self.scopes.starts[j] == self.scopes.starts[j + 1]:
                raise ValueError("a table needs a variable")
            if self.offsets[j] + table_size(&self.scopes, j) > 1e15:
                raise ValueError("the tables are too large")
            self.offsets[j + 1] = self.offsets[j] + <Py_ssize_t>table_size(&self.scopes, j)
        self.values = doubles(log_tables, self.offsets[n])
        self.owner = log_tables

    cdef const int* checked_states(self, states) except NULL:
        cdef const int* values = ints(states, self.scopes.n_variables)
        cdef int v
        for v in range(self.scopes.n_variables):
            if values[v] >= self.scopes.cards[v]:
                raise ValueError("a state is out of range")
        return values

    cdef const char* checked_choice(self, bytes choice) except NULL:
        if len(choice) != self.scopes.n_tables:
            raise ValueError("a choice needs a byte for each table")
        return choice

    cdef int* marked(self, Arena arena, variables) except NULL:
        cdef int* marks = arena.ints(self.scopes.n_variables, 0)
        cdef int v
        for v in variables:
            if not 0 <= v < self.scopes.n_variables:
                raise ValueError("a variable is out of range")
            marks[v] = 1
        return marks

    cdef char* choose_ancestors(self, Arena arena, variables, const int* states) except NULL:
        cdef const Scopes* s = &self.scopes
        cdef int* marks = self.marked(arena, variables)
        cdef char* choice = <char*>arena.take(s.n_tables, 1)
        cdef int j, child
        for j in range(s.n_tables - 1, -1, -1):
            child = s.members[s.starts[j]]
            if states[child] >= 0:
                marks[child] = s.cards[child] > 1
            if marks[child]:
                choice[j] = 1
                mark_parents(s, j, marks, 1)
        return choice

    cdef Py_ssize_t sliced_size(self, int j, const int* states) noexcept:
        """The entries of table j under the evidence, or 0 if that leaves it no variable."""
        cdef Py_ssize_t size = 0
        cdef int i
        for i in range(self.scopes.starts[j], self.scopes.starts[j + 1]):
            if states[self.scopes.members[i]] < 0:
                size = max(size, 1) * self.scopes.cards[self.scopes.members[i]]
        return size

    cdef double* copy_table(self, int j, const int* states, double* out) noexcept:
        cdef const Scopes* s = &self.scopes
        return copy_slice(
            self.values + self.offsets[j], self.offsets[j + 1] - self.offsets[j],
            s.members + s.starts[j], s.members + s.starts[j + 1], s.cards, states, out,
        )

    cdef bint has_zero(self, Arena arena, int j, const int* states) except -1:
        cdef double* entry = <double*>arena.take(self.sliced_size(j, states) + 1, sizeof(double))
        cdef double* end = self.copy_table(j, states, entry)
        while entry < end and entry[0] > -INFINITY:
            entry += 1
        return entry < end

    def ancestral(self, variables, states):
        """The tables of `variables`, of the observed variables, and of their ancestors."""
        cdef Arena arena = Arena()
        cdef char* choice = self.choose_ancestors(arena, variables, self.checked_states(states))
        return choice[:self.scopes.n_tables]

    def relevant(self, variables, states):
        """The ancestral tables that bear on `variables`, or on whether the evidence is possible.

        Sliced, the tables fall into unconnected groups. One without any of `variables` is a
        constant factor, and that is positive unless an observed variable's table has a zero.
        """
        cdef Arena arena = Arena()
        cdef const Scopes* s = &self.scopes
        cdef const int* observed = self.checked_states(states)
        cdef char* choice = self.choose_ancestors(arena, variables, observed)
        cdef int* wanted = self.marked(arena, variables)
        cdef int* above = arena.ints(s.n_variables, 0)
        cdef int i, j, v, child
        for v in range(s.n_variables):
            above[v] = v
            wanted[v] = wanted[v] and observed[v] < 0
        for j in range(s.n_tables):  # a group goes by the children of its tables
            if choice[j]:
                child = root_of(above, s.members[s.starts[j]])
                for i in range(s.starts[j] + 1, s.starts[j + 1]):
                    if observed[s.members[i]] < 0:
                        v = root_of(above, s.members[i])
                        above[v] = child
                        wanted[child] |= wanted[v]
        for j in range(s.n_tables):
            child = s.members[s.starts[j]]
            if choice[j] and observed[child] >= 0 and not wanted[root_of(above, child)]:
                wanted[root_of(above, child)] = self.has_zero(arena, j, observed)
        for j in range(s.n_tables):
            choice[j] = choice[j] and wanted[root_of(above, s.members[s.starts[j]])]
        return choice[:s.n_tables]

    def sliced_scopes(self, bytes choice not None, states):
        """The unobserved variables of the chosen tables, and the scopes over their new numbers.

        A table that is left no variable is left out.
        """
        cdef Arena arena = Arena()
        cdef const Scopes* s = &self.scopes
        cdef const int* observed = self.checked_states(states)
        cdef const char* chosen = self.checked_choice(choice)
        cdef int* number = arena.ints(s.n_variables, -1)
        cdef int* variables = arena.ints(s.n_variables, 0)
        cdef int* cards = arena.ints(s.n_variables, 0)
        cdef int* starts = arena.ints(s.n_tables + 1, 0)
        cdef int* members = arena.ints(s.starts[s.n_tables], 0)
        cdef int i, j, v, n_variables = 0, n_tables = 0, n_members = 0
        for j in range(s.n_tables):
            if not chosen[j]:
                continue
            for i in range(s.starts[j], s.starts[j + 1]):
                v = s.members[i]
                if observed[v] >= 0:
                    continue
                if number[v] < 0:
                    number[v] = n_variables
                    variables[n_variables], cards[n_variables] = v, s.cards[v]
                    n_variables += 1
                members[n_members] = number[v]
                n_members += 1
            if n_members > starts[n_tables]:
                n_tables += 1
                starts[n_tables] = n_members
        return (
            int_array(variables, n_variables), int_array(cards, n_variables),
            int_array(starts, n_tables + 1), int_array(members, n_members),
        )

    def sliced_tables(self, bytes choice not None, states):
        """The tables that go with `sliced_scopes`, and the sum of those that it leaves out."""
        cdef const int* observed = self.checked_states(states)
        cdef const char* chosen = self.checked_choice(choice)
        cdef Py_ssize_t size = 0
        cdef double constant = 0, entry = 0
        cdef int j
        for j in range(self.scopes.n_tables):
            if chosen[j]:
                size += self.sliced_size(j, observed)
        cdef cnp.ndarray tables = new_array(cnp.NPY_FLOAT64, size)
        cdef double* out = doubles(tables, size)
        for j in range(self.scopes.n_tables):
            if not chosen[j]:
                continue
            if self.sliced_size(j, observed):
                out = self.copy_table(j, observed, out)
            else:
                self.copy_table(j, observed, &entry)
                constant += entry
        return tables, constant


def barren_tables(scopes, n_given, kinds):
    """The tables that can be summed to 1 one after another, found by the solver's peeling."""
    cdef Arena arena = Arena()
    cdef Reduction* r = <Reduction*>arena.take(1, sizeof(Reduction))
    read_scopes(&r.scopes, arena, scopes)
    r.n_edges = r.scopes.n_tables
    reduce_structure(r, arena, ints(n_given, r.n_edges), ints(kinds, r.n_edges))
    return {t for t in range(r.n_edges) if r.terms[t].fate == FREE}


cdef cnp.ndarray int_array(const int* values, int size):
    cdef cnp.ndarray array = new_array(cnp.NPY_INT32, size)
    memcpy(cnp.PyArray_DATA(array), values, size * sizeof(int))
    return array
