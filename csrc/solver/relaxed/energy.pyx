"""A part's score in the form that energy.pxd describes."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, exp, fabs, log

from pdgfast._core.peel cimport PARTIAL, Term

cdef double CANCELLED = 1e-14  # a weight that is less than this share of β is rounding


@cython.final
cdef class Energy:
    cdef Py_ssize_t n_live(self, Py_ssize_t at, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t i, n = 0
        for i in range(at, at + width):
            n += self.base[i] < INFINITY
        return n

    cdef bint rule_out_broken_rows(self) noexcept nogil:
        """A hard row that needs a dead entry cannot be met. True if that kills another entry."""
        cdef const Piece* piece
        cdef Py_ssize_t row, at, t, needed
        cdef bint changed = False
        cdef int j
        for j in range(self.scopes.n_tables):
            piece = self.pieces + j
            if piece.beta < INFINITY:
                continue
            for row in range(piece.size // piece.width):
                at, needed = row * piece.width, 0
                for t in range(piece.width):
                    needed += self.log_p[piece.source + at + t] > -INFINITY
                if 0 < self.n_live(piece.at + at, piece.width) < needed and weight_at(piece, at):
                    changed = True
                    for t in range(piece.width):
                        self.base[piece.at + at + t] = INFINITY
        return changed

    cdef bint has_zeros(self, int j) noexcept nogil:
        return self.n_live(self.pieces[j].at, self.pieces[j].size) < self.pieces[j].size

    cdef bint has_choice(self, int j) noexcept nogil:
        """Whether a row of term j has several live entries. If not, its ℓ is always 0."""
        cdef const Piece* piece = self.pieces + j
        cdef Py_ssize_t row
        for row in range(piece.size // piece.width):
            if self.n_live(piece.at + row * piece.width, piece.width) > 1:
                return True
        return False

    cdef double expected(self, const double* mass, double* costs) noexcept nogil:
        """The score without its -γ H(μ), for marginals that meet the hard rows.

        It is Σ mass · costs, and `costs`, unless NULL, gets those of the entries that have mass.
        """
        cdef const Piece* piece
        cdef Py_ssize_t row, i
        cdef double total = 0, source, weight, cost
        cdef int j
        for j in range(self.scopes.n_tables):
            piece = self.pieces + j
            for row in range(piece.size // piece.width):
                source, weight = 0, soft_weight_at(piece, row * piece.width)
                for i in range(piece.at + row * piece.width, piece.at + (row + 1) * piece.width):
                    source += mass[i]
                for i in range(piece.at + row * piece.width, piece.at + (row + 1) * piece.width):
                    if mass[i] > 0:
                        cost = self.base[i] + weight * log(max(mass[i] / source, DBL_MIN))
                        total += mass[i] * cost
                        if costs != NULL:
                            costs[i] = cost
        return total

    cdef double residual(self, const double* mass) noexcept nogil:
        """max |μ(s,t) - μ(s) p(t|s)| over the hard rows."""
        cdef const Piece* piece
        cdef Py_ssize_t row, i
        cdef double most = 0, source, p
        cdef int j
        for j in range(self.scopes.n_tables):
            piece = self.pieces + j
            if piece.beta < INFINITY:
                continue
            for row in range(piece.size // piece.width):
                source = 0
                for i in range(row * piece.width, (row + 1) * piece.width):
                    source += mass[piece.at + i]
                for i in range(row * piece.width, (row + 1) * piece.width):
                    p = exp(self.log_p[piece.source + i])
                    if weight_at(piece, i):
                        most = max(most, fabs(mass[piece.at + i] - source * p))
        return most


cdef void load_piece(Energy e, const Piece* piece, const double* cost) noexcept:
    cdef bint hard = piece.beta == INFINITY
    cdef double power = e.gamma * piece.alpha if hard else piece.beta, log_p, rest, largest = 0
    cdef Py_ssize_t i
    for i in range(piece.size):
        log_p, rest = e.log_p[piece.source + i], cost[piece.source + i]
        if log_p == -INFINITY or rest == INFINITY:
            e.base[piece.at + i] = INFINITY
            continue
        rest += e.gamma * e.tilt[piece.source + i]
        e.base[piece.at + i], e.dual[piece.at + i] = rest - power * log_p, 0 if hard else log_p
        largest = max(largest, fabs(rest) + power * (1 + fabs(log_p)))
    e.magnitude += largest


cdef Energy load_energy(const Part* part, const Terms* terms, double gamma):
    cdef Energy e = Energy.__new__(Energy)
    cdef const Term* term
    cdef double alpha, beta, weight
    cdef int j, m = part.scopes.n_tables, n_weighted = 0
    e.arena, e.scopes, e.gamma = Arena(), &part.scopes, gamma
    e.log_p, e.tilt = <double*>terms.log_p, <double*>terms.tilt
    e.pieces = <Piece*>e.arena.take(m, sizeof(Piece))
    for j in range(m):
        term = terms.reduction.terms + part.terms[j]
        alpha, beta = terms.alpha[part.terms[j]], terms.beta[part.terms[j]]
        weight = beta - gamma * alpha
        weight = 0 if weight < CANCELLED * beta else weight
        e.pieces[j] = Piece(
            e.n, term.size, term.width, term.at, term.n_given, weight, alpha, beta, NULL
        )
        if term.kind == PARTIAL:
            e.pieces[j].partial = terms.tables + term.at
        e.n += term.size
        e.magnitude += terms.grain[part.terms[j]]
        weight = beta if 0 < beta < INFINITY else terms.grain[part.terms[j]]
        e.scale += weight
        n_weighted += weight > 0
    e.scale = e.scale / n_weighted if n_weighted else max(gamma, 1.0)
    e.base = <double*>e.arena.take(e.n, sizeof(double))
    e.dual = <double*>e.arena.take(e.n, sizeof(double))
    for j in range(m):
        load_piece(e, e.pieces + j, <double*>terms.cost)
    return e
