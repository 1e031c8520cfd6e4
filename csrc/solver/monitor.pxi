# Time limits, Ctrl-C and progress, for loops that run without the GIL.

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic

from job cimport Monitor

cdef double LOOK_SECONDS = 0.05  # between two looks for signals
cdef double CLOCK_WORK = 2e4  # nanoseconds of work between two readings of the clock


cdef void look(Monitor* monitor, double iterations, double lower, double upper) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if <object>monitor.progress is not None:
            (<object>monitor.progress)(iterations, lower, upper)
    except BaseException as error:
        (<list>monitor.errors).append(error)


cdef extern from *:
    Py_ssize_t n_errors "PyList_GET_SIZE"(void* errors) nogil


cdef inline bint interrupted(const Monitor* monitor) noexcept nogil:
    return n_errors(monitor.errors) > 0


cdef inline double tend(
    Monitor* monitor, double work, double iterations, double lower, double upper
) noexcept nogil:
    """Account for `work` nanoseconds. Returns the time if it was read, else 0."""
    cdef double now
    monitor.work += work
    if monitor.work < CLOCK_WORK:
        return 0
    monitor.work, now = 0, monotonic()
    if monitor.in_charge and now > monitor.next_look:
        if monitor.next_look:
            look(monitor, iterations, lower, upper)
        monitor.next_look = now + LOOK_SECONDS
    return now
