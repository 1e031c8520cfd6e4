from pdgfast._core.arena cimport Arena
from scopes cimport Scopes


cdef struct Use:  # of a variable by a table
    int term, stride
    int row_stride  # left 0, for tables that have rows


cdef inline Use* list_uses(const Scopes* s, Arena arena, int* starts) except NULL:
    """Variable v has those from starts[v] to starts[v + 1]. `starts` must be all 0 before."""
    cdef Use* uses = <Use*>arena.take(s.starts[s.n_tables], sizeof(Use))
    cdef int* placed = arena.ints(s.n_variables, 0)
    cdef int i, j, v, stride
    for i in range(s.starts[s.n_tables]):
        starts[s.members[i] + 1] += 1
    for v in range(s.n_variables):
        starts[v + 1] += starts[v]
    for j in range(s.n_tables):
        stride = 1
        for i in range(s.starts[j + 1] - 1, s.starts[j] - 1, -1):
            v = s.members[i]
            uses[starts[v] + placed[v]] = Use(j, stride, 0)
            placed[v] += 1
            stride *= s.cards[v]
    return uses
