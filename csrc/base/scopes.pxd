# The axes of tables laid end to end, each in C order.

cdef struct Scopes:
    int n_variables, n_tables
    int* cards
    int* starts  # table j has the variables members[starts[j]:starts[j + 1]]
    int* members


cdef inline double table_size(const Scopes* scopes, int j) noexcept nogil:
    cdef double size = 1
    cdef int i
    for i in range(scopes.starts[j], scopes.starts[j + 1]):
        size *= scopes.cards[scopes.members[i]]
    return size


cdef inline int root_of(int* above, int v) noexcept:
    """Union-find over the variables, with path halving."""
    while above[v] != v:
        above[v] = above[above[v]]
        v = above[v]
    return v


cdef inline void place_axes(
    int* offsets, const int* axes, int n_axes, const int* cards, const int* strides
) noexcept nogil:
    """For each joint state of `axes`, in C order, the sum of state times stride."""
    cdef int filled = 1, a, state, i, shift
    offsets[0] = 0
    for a in range(n_axes - 1, -1, -1):
        for state in range(1, cards[axes[a]]):
            shift = state * strides[axes[a]]
            for i in range(filled):
                offsets[state * filled + i] = offsets[i] + shift
        filled *= cards[axes[a]]
