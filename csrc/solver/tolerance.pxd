from contract cimport Certificate, Settings, Tolerance


cdef Tolerance part_tolerance(const Settings* s, int k, int n_parts, double offset) noexcept nogil
cdef bint feasible(const Certificate* known) noexcept nogil
cdef double proved_gap(const Certificate* known) noexcept nogil
cdef double wanted_gap(const Tolerance* t, const Certificate* known) noexcept nogil
cdef bint value_proved(const Tolerance* t, const Certificate* known) noexcept nogil
cdef double least_tau(const Tolerance* t) noexcept nogil
cdef double wanted_error(const Tolerance* t) noexcept nogil
cdef bint accurate(const Tolerance* t, const Certificate* known) noexcept nogil
cdef bint settled(const Tolerance* t, const Certificate* known) noexcept nogil
cdef Tolerance whole_tolerance(const Settings* s) noexcept nogil
cdef bint falls_short(
    const Settings* s, const Certificate* whole, const Certificate* part, int n_parts
) noexcept nogil
