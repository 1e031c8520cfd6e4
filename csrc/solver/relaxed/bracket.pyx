"""The state that the relaxed engine's phases share."""

cimport cython
from cpython.time cimport monotonic
from libc.math cimport INFINITY

from contract cimport DISTRIBUTION
from pdgfast._core.monitor cimport Monitor, interrupted, tend
from pdgfast._core.tolerance cimport value_proved

cdef double COLD = 1 / 32.0  # times the typical weight
cdef double ENTRY_BYTES = 100  # that the plan counts for a term's entry, and this engine leaves


@cython.final
cdef class Bracket:
    cdef Budget share(self, double share) noexcept:
        """Of what is left."""
        cdef double now = monotonic()
        return Budget(now + share * (self.end.time - now),
                      self.sweeps + share * (self.end.sweeps - self.sweeps))

    cdef int raise_lower(self, Relaxation f, const double* x) except -1:
        """To the bound at x, if that is higher."""
        cdef double bound
        with nogil:
            bound = f.bound(x)
        self.late(self.end)  # raises if the pass was interrupted, and so gave nothing of use
        if bound > self.known.lower:
            self.known.lower = bound
            f.remember(x)
        return 0

    cdef bint closed(self) noexcept:
        """Whether only the value is wanted, and is known within the tolerance."""
        return not self.distribution and value_proved(&self.task.tolerance, &self.known)

    cdef bint over(self, Budget budget) except -1:
        return self.late(budget) or self.closed() or self.sweeps >= budget.sweeps

    cdef bint late(self, Budget budget) except -1:
        """Whether its time is up. Shows the progress, and raises what has interrupted the job."""
        cdef Monitor* monitor = self.task.monitor
        cdef double offset = self.task.tolerance.offset
        monitor.iterations = self.sweeps
        monitor.lower, monitor.upper = offset + self.known.lower, offset + self.known.upper
        tend(monitor, INFINITY)
        if interrupted(monitor):
            raise (<list>monitor.errors)[0]
        return monitor.now > budget.time


cdef Bracket open_bracket(const Task* task, Energy energy, double share):
    """With a `share` of the time that is left."""
    cdef Bracket s = Bracket.__new__(Bracket)
    s.task, s.energy, s.known = task, energy, Certificate(-INFINITY, INFINITY, 0, 0, 0, 1, 0)
    s.distribution, s.cold = task.settings.goal == DISTRIBUTION, energy.gamma <= COLD * energy.scale
    s.memory = max(task.spare_bytes, 0) + ENTRY_BYTES * energy.n
    s.end = Budget(task.monitor.deadline, task.settings.max_iter)
    s.end.time = s.share(share).time
    return s
