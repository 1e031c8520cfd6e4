from scopes cimport Scopes


cdef struct Factor:
    # A slice of a table, or the product of two factors, perhaps summed over one variable.
    int table  # or -1 for a product
    int n_axes, size, n_terms
    int at  # its first entry among those of all factors
    bint wanted  # its derivative
    int* axes  # free variables, in C order
    int* in_a  # per entry and term: the place in `a`, or in the table
    int* in_b
    Factor* a
    Factor* b
    Factor* parent  # the product that takes it
    Factor* root  # the last product of its component, which has one entry
    int n_open  # of a root: for the kernel's use


cdef struct Member:
    Factor* factor
    Member* next
    int stride  # in a table


cdef struct Variable:
    Member* members  # the factors that have it, if it is free or a target
    Factor* family  # the slice of its own table, if it matters
    int clique  # the entries that eliminating it would take, or 0 if that is not known
    int mark  # the number of the last clique that counted it
    bint missing, free


cdef struct Buckets:
    # Given: one Variable, `waiting` and `strides` per variable, and room.
    const Scopes* scopes
    const int* is_target
    bint network  # or else every table matters, and its derivative is wanted
    Variable* variables
    int* waiting
    int* strides
    char* pool
    Py_ssize_t pool_size, max_entries
    Factor* factors  # see `max_factors`; the first is the number 1, and inputs precede products
    Factor** inputs  # as many
    # Found.
    char* unused
    int n_factors, n_entries
    bint retracts  # whether some target is not free


cdef inline Py_ssize_t max_factors(const Scopes* scopes) noexcept nogil:
    return 2 * <Py_ssize_t>scopes.n_tables + scopes.n_variables + 1


cdef bint plan_buckets(Buckets* plan, const int* matters) noexcept nogil
