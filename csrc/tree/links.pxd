# Broadcasting a small table into a block of a clique, and marginalising a block into it.
#
# Axes are mostly too short for vectors, so the indexed loops take up to four entries per index.

from pdgfast._core.tree cimport Link, Node
from real cimport real, reals, sum_of, where_above


cdef inline real join(real a, real b, bint times) noexcept nogil:
    """A product that would lose digits is 0, as later factors could bring its error back."""
    return where_above(1e-300, a * b, 0, a * b) if times else a + b


cdef inline void spread_some(
    const Link* link, reals small, reals block, bint times, const int* rest, int count
) noexcept nogil:
    cdef Py_ssize_t i, m
    cdef real* entry
    cdef real value
    for i in range(link.n_base):
        value = small[link.own[i]]
        for m in range(count):
            entry = (block + rest[m]) + link.base[i]
            entry[0] = join(entry[0], value, times)


cdef inline void spread(const Link* link, reals small, reals block, bint times) noexcept nogil:
    """block[x] += small[the link's variables in x], or with `times`, *="""
    cdef Py_ssize_t i, j, m = 0
    cdef real* row
    cdef real value
    if link.keep > 1:
        for i in range(link.n_base):
            for m in range(link.n_rest):
                row = block + link.base[i] + link.rest[m]
                for j in range(link.keep):
                    row[j] = join(row[j], (small + link.own[i])[j], times)
    elif link.drop > 1:
        for i in range(link.n_base):
            value = small[link.own[i]]
            for m in range(link.n_rest):
                row = block + link.base[i] + link.rest[m]
                for j in range(link.drop):
                    row[j] = join(row[j], value, times)
    else:
        while m + 4 <= link.n_rest:
            spread_some(link, small, block, times, link.rest + m, 4)
            m += 4
        if link.n_rest - m == 3:
            spread_some(link, small, block, times, link.rest + m, 3)
        elif link.n_rest - m == 2:
            spread_some(link, small, block, times, link.rest + m, 2)
        elif link.n_rest - m == 1:
            spread_some(link, small, block, times, link.rest + m, 1)


cdef inline void collect_some(
    const Link* link, reals block, reals small, const int* rest, int count
) noexcept nogil:
    cdef Py_ssize_t i, m
    cdef real total
    for i in range(link.n_base):
        total = (block + rest[0])[link.base[i]]
        for m in range(1, count):
            total += (block + rest[m])[link.base[i]]
        small[link.own[i]] += total


cdef inline void collect(const Link* link, reals block, reals small) noexcept nogil:
    """small[the link's variables in x] += block[x]"""
    cdef Py_ssize_t i, j, m = 0
    cdef real* row
    cdef real total
    if link.keep > 1:
        for i in range(link.n_base):
            for m in range(link.n_rest):
                row = block + link.base[i] + link.rest[m]
                for j in range(link.keep):
                    (small + link.own[i])[j] += row[j]
    elif link.drop > 1:
        for i in range(link.n_base):
            total = 0
            for m in range(link.n_rest):
                total += sum_of(block + link.base[i] + link.rest[m], link.drop)
            small[link.own[i]] += total
    else:
        while m + 4 <= link.n_rest:
            collect_some(link, block, small, link.rest + m, 4)
            m += 4
        if link.n_rest - m == 3:
            collect_some(link, block, small, link.rest + m, 3)
        elif link.n_rest - m == 2:
            collect_some(link, block, small, link.rest + m, 2)
        elif link.n_rest - m == 1:
            collect_some(link, block, small, link.rest + m, 1)


cdef inline void index_link(const Node* node, const Link* link, int* index) noexcept nogil:
    """For each entry of the node's table, the link's entry."""
    cdef Py_ssize_t b, i, m, j, place, small
    for b in range(node.n_blocks):
        for i in range(link.n_base):
            small = link.at + link.outer[b] + link.own[i]
            for m in range(link.n_rest):
                for j in range(link.keep * link.drop):
                    place = link.base[i] + link.rest[m] + j
                    if node.n_blocks > 1:
                        place = place // node.span * node.width + b * node.span + place % node.span
                    index[place] = small + (j if link.keep > 1 else 0)
