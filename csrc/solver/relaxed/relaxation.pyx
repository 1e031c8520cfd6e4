"""The function that relaxation.pxd describes: its value, its gradient, and the bound."""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, fabs, log

from pdgfast._core.energy cimport Piece, weight_at
from pdgfast._core.monitor cimport interrupted
from pdgfast._core.passes cimport (
    marginals, max_upward, open_passes, push_cliques, reachable, sum_upward,
)
from pdgfast._core.regions cimport Clique, Tie
from pdgfast._core.stack cimport close_stack, open_stack
from pdgfast._core.tree cimport Node
from real cimport dot, real
from vecmath cimport hot, vexp, vlog

cdef double RARE = 1e-9  # a smaller mass moves its cost less than in proportion, and has no tangent
cdef double EVEN_SHARE = 0.04  # of a bucket's entropy, split evenly, as a share near 0 is stiff
cdef double LOGIT_STEP = 2  # per nat by which a region's entropy differs from its bucket's
cdef double NEARLY_ZERO = 1e-15  # typical weights: the temperature of the bound at γ = 0
cdef enum:
    PRUNING_ROUNDS = 12


cdef inline double log_mean(double a, double b) noexcept nogil:
    """(a - b) / log(a / b): dividing a difference of masses by it gives their log ratio."""
    cdef double ratio = vlog(a / b)
    return (a - b) / ratio if fabs(ratio) > 1e-4 else a


cdef hot set_conditionals(Relaxation r, const double* x) noexcept nogil:
    """u = x / weight in each soft row, normalised."""
    cdef (double*) u = r.u, q = r.q
    cdef const Row* row
    cdef double top, inverse, total
    cdef Py_ssize_t k, i
    for k in range(r.n_rows):
        row = r.rows + k
        if row.weight < INFINITY:
            top, inverse = x[row.start], 1 / row.weight
            for i in range(row.start + 1, row.end):
                top = max(top, x[i])
            for i in range(row.start, row.end):
                u[i] = (x[i] - top) * inverse
    for i in range(r.ties_at):
        q[i] = vexp(u[i])
    for k in range(r.n_rows):
        row, total = r.rows + k, 0
        for i in range(row.start, row.end):
            total += q[i]
        inverse, total = 1 / total, vlog(total)
        for i in range(row.start, row.end):
            q[i] *= inverse
            u[i] -= total


cdef void set_shares(Relaxation r, const double* logits) noexcept nogil:
    """shares = the softmax of the logits in each bucket."""
    cdef const int* first = r.regions.first
    cdef double top, total
    cdef int step, k
    for step in range(r.energy.scopes.n_variables):
        top, total = -INFINITY, 0
        for k in range(first[step], first[step + 1]):
            top = max(top, logits[k])
        for k in range(first[step], first[step + 1]):
            r.shares[k] = vexp(logits[k] - top)
            total += r.shares[k]
        for k in range(first[step], first[step + 1]):
            r.shares[k] /= total


cdef void set_powers(Relaxation r, double temperature, double part, bint limit) noexcept nogil:
    """Of each region's entropy, `part` counts by its share, and the rest in full.

    Folded terms add their weights, and for the `limit` take off their part in IDef.
    """
    cdef const Piece* piece
    cdef const int* first = r.regions.first
    cdef double even
    cdef int step, k
    for step in range(r.energy.scopes.n_variables):
        even = EVEN_SHARE / (first[step + 1] - first[step])
        for k in range(first[step], first[step + 1]):
            r.powers[k] = 1 - part + part * (even + (1 - EVEN_SHARE) * r.shares[k])
    for k in range(r.energy.scopes.n_tables):
        piece = r.energy.pieces + k
        if r.folds[k] >= 0:
            r.powers[r.folds[k]] += max(piece.weight / temperature - limit * piece.alpha, 0)


cdef hot set_tables(Relaxation r, const double* x, double factor, bint offsets) noexcept nogil:
    """tables = factor · (base + costs), with or without the offsets."""
    cdef (double*) tables = r.tables, base = r.energy.base
    cdef const Row* row
    cdef const Piece* piece
    cdef double mean, used = offsets
    cdef Py_ssize_t k, i, size
    set_conditionals(r, x)
    set_shares(r, x + r.logits_at)
    for i in range(r.energy.n):
        tables[i] = factor * base[i]
    for k in range(r.energy.scopes.n_tables if offsets and r.limit else 0):
        piece = r.energy.pieces + k
        for i in range(piece.size):
            if base[piece.at + i] < INFINITY:
                tables[piece.at + i] -= r.energy.tilt[piece.source + i]
    for k in range(r.n_rows):
        row, mean = r.rows + k, 0
        if row.weight < INFINITY:
            for i in range(row.start, row.end):
                tables[r.places[i]] += factor * (row.weight * r.u[i] + used * r.offset[i])
            continue
        for i in range(row.start, row.end):
            mean += r.q[i] * x[i]
        for i in range(row.start, row.end):
            tables[r.places[i]] += factor * (x[i] - mean + used * r.offset[i])
    for k in range(r.regions.n_ties):
        size = <Py_ssize_t>r.regions.ties[k].clique.size
        for i in range(r.tie_starts[k], r.tie_starts[k + 1]):
            tables[r.places[i]] = factor * (used * r.offset[i] + x[i])
            tables[r.places[i] + size] = factor * (used * r.offset[i] - x[i])


cdef hot measure_entropy(Relaxation r, int k) noexcept nogil:
    """H(copy | rest) of region k, by way of a block of the passes."""
    cdef const Node* node = r.regions.tree.nodes + k
    cdef double* terms = <double*>r.passes.blocks
    cdef const double* conditional
    cdef Py_ssize_t e, b, s
    r.entropies[k] = 0
    for e in range(node.card):
        for b in range(node.n_blocks):
            conditional = <double*>r.beliefs.conditional + node.at + e * node.width + b * node.span
            for s in range(node.span):
                terms[s] = conditional[s] * vlog(conditional[s] + 1e-300)
            r.entropies[k] -= dot(
                <real*>terms, r.beliefs.separators + node.separator_at + b * node.span, node.span
            )


cdef void share_slopes(Relaxation r, double* gradient, double* scaling) noexcept nogil:
    cdef const int* first = r.regions.first
    cdef double gamma = r.energy.gamma, mean
    cdef int step, k
    for k in range(r.regions.n_regions):
        gradient[k] = scaling[k] = 0
    if r.tangents or r.temperature > gamma:
        return
    for step in range(r.energy.scopes.n_variables):
        if first[step + 1] - first[step] == 1:
            continue
        mean = 0
        for k in range(first[step], first[step + 1]):
            measure_entropy(r, k)
            mean += r.shares[k] * r.entropies[k]
        for k in range(first[step], first[step + 1]):
            gradient[k] = gamma * (1 - EVEN_SHARE) * r.shares[k] * (mean - r.entropies[k])
            scaling[k] = LOGIT_STEP / (gamma * (r.shares[k] + EVEN_SHARE))


cdef double tie_conditionals(Relaxation r, int k, Py_ssize_t at, double* logs) noexcept nogil:
    """logs = log b(variable | the tie's others), by both regions. Returns its entropy."""
    cdef const Tie* tie = r.regions.ties + k
    cdef Py_ssize_t size = <Py_ssize_t>tie.clique.size, card = r.regions.cards[tie.clique.steps[0]]
    cdef Py_ssize_t width = size // card, s, e
    cdef const double* mass = r.mass + at
    cdef double total, both, entropy = 0
    for s in range(width):
        total = card * RARE
        for e in range(card):
            total += mass[e * width + s] + mass[size + e * width + s]
        for e in range(card):
            both = mass[e * width + s] + mass[size + e * width + s]
            logs[e * width + s] = vlog((both + RARE) / total)
            entropy -= both / 2 * logs[e * width + s]
    return entropy


cdef bint spread_deaths(Relaxation r) noexcept nogil:
    """Kill the entries that `mass` shows to be out of reach, in both tables of a tie."""
    cdef Py_ssize_t i, k, size, at = r.energy.n
    cdef bint changed = False
    for i in range(at):
        r.energy.base[i] = r.energy.base[i] if r.mass[i] > 0 else INFINITY
    for k in range(r.regions.n_ties):
        size = <Py_ssize_t>r.regions.ties[k].clique.size
        for i in range(at, at + size):
            changed = changed or (r.mass[i] > 0) != (r.mass[i + size] > 0)
            if r.mass[i] == 0 or r.mass[i + size] == 0:
                r.tables[i] = r.tables[i + size] = -INFINITY
        at += 2 * size
    return r.energy.rule_out_broken_rows() or changed


cdef int fold_of(Regions r, const Piece* piece, int j) noexcept nogil:
    """The region into which term j can be folded, or -1."""
    cdef int i, k = r.hosts[j]
    if k < 0 or piece.partial != NULL or not 0 < piece.weight < INFINITY:
        return -1
    cdef const Clique* clique = &r.regions[k].clique
    if piece.size == clique.size and piece.width == r.cards[clique.steps[0]]:
        for i in range(r.scopes.starts[j] + piece.n_given, r.scopes.starts[j + 1]):
            if r.scopes.members[i] == r.sequence[clique.steps[0]]:
                return k
    return -1


cdef Py_ssize_t list_rows(Relaxation r, bint fill) noexcept nogil:
    """Count the rows that have a cost in x, or fill them in. Returns their live entries."""
    cdef const Piece* piece
    cdef Py_ssize_t n = 0, row, at, n_live, i
    cdef int j
    r.n_rows = r.n_free = 0
    for j in range(r.energy.scopes.n_tables):
        piece = r.energy.pieces + j
        for row in range(piece.size // piece.width if piece.weight > 0 else 0):
            at = piece.at + row * piece.width
            n_live = r.energy.n_live(at, piece.width)
            if n_live < 2 or not weight_at(piece, row * piece.width):
                continue
            r.n_free += n_live
            if r.folds[j] >= 0:
                continue
            if fill:
                r.rows[r.n_rows] = Row(n, n + n_live, piece.weight)
                for i in range(at, at + piece.width):
                    if r.energy.base[i] < INFINITY:
                        r.places[n], r.u[n] = i, r.energy.log_p[piece.source + i - piece.at]
                        n += 1
            else:
                n += n_live
            r.n_rows += 1
        r.first_rows[j + 1] = r.n_rows
    return n


cdef void complete_masses(Relaxation r) noexcept nogil:
    """Also those of the terms that have no rows in x, which `slope` leaves out."""
    cdef Py_ssize_t first_wanted = r.passes.first_wanted
    if first_wanted:
        r.passes.first_wanted = 0
        marginals(&r.passes, r.beliefs, <real*>r.mass)
        r.passes.first_wanted = first_wanted


cdef inline double* vector(Relaxation r, Py_ssize_t n) except NULL:
    return <double*>r.arena.take(n, sizeof(double))


@cython.final
cdef class Relaxation:
    def __cinit__(self):
        open_stack(&self.stack)

    def __dealloc__(self):
        close_stack(&self.stack)

    cdef void unfold(self) noexcept:
        """Before `lay_out`: let every term have its rows in x."""
        cdef int j
        for j in range(self.energy.scopes.n_tables):
            self.folds[j] = -1

    cdef bint prune(self) except -1:
        """Kill the entries that the regions show no world to have. False if that is all of them."""
        cdef Energy e = self.energy
        cdef Py_ssize_t i, _
        if e.n_live(0, e.n) == e.n:
            return True
        with nogil:
            for _ in range(PRUNING_ROUNDS):
                for i in range(e.n):
                    self.tables[i] = 0 if e.base[i] < INFINITY else -INFINITY
                if max_upward(&self.passes, <real*>self.tables, self.beliefs.conditional) < 0:
                    return False
                reachable(&self.passes, self.beliefs.conditional, self.beliefs.separators,
                          <real*>self.mass)
                if interrupted(self.passes.monitor) or not spread_deaths(self):
                    break
        return True

    cdef int lay_out(self) except -1:
        """Give a place in x to each entry that is live, after `prune`."""
        cdef Py_ssize_t i, k, size, at = self.energy.n, n = list_rows(self, False)
        cdef Py_ssize_t most = n + <Py_ssize_t>self.regions.tie_entries
        self.rows = <Row*>self.arena.take(self.n_rows, sizeof(Row))
        self.places = <Py_ssize_t*>self.arena.take(most, sizeof(Py_ssize_t))
        self.tie_starts = <Py_ssize_t*>self.arena.take(self.regions.n_ties + 1, sizeof(Py_ssize_t))
        self.offset, self.u, self.q = vector(self, most), vector(self, n), vector(self, n)
        self.ties_at = self.tie_starts[0] = list_rows(self, True)
        for k in range(self.regions.n_ties):
            size = <Py_ssize_t>self.regions.ties[k].clique.size
            for i in range(at, at + size):
                if self.tables[i] > -INFINITY:
                    self.places[n] = i
                    n += 1
            self.tie_starts[k + 1], at = n, at + 2 * size
        self.passes.first_wanted = self.energy.n
        for k in range(self.energy.scopes.n_tables if self.n_rows else 0):
            if self.energy.pieces[k].at <= self.places[0]:
                self.passes.first_wanted = self.energy.pieces[k].at
        self.logits_at, self.n = n, n + self.regions.n_regions
        return 0

    cdef void start(self, double* x) noexcept nogil:
        """Set the rows' part of x to what was last remembered, by whatever regions.

        A region's share starts in proportion to its variables.
        """
        cdef const Row* row
        cdef Py_ssize_t k, i
        for k in range(self.regions.n_regions):
            x[self.logits_at + k] = log(self.regions.regions[k].clique.n)
        for k in range(self.n_rows):
            row = self.rows + k
            for i in range(row.start, row.end):
                x[i] = self.energy.dual[self.places[i]]
                x[i] *= row.weight if row.weight < INFINITY else 1

    cdef void remember(self, const double* x) noexcept nogil:
        """After `bound` at x."""
        cdef const Row* row
        cdef Py_ssize_t k, i
        for k in range(self.n_rows):
            row = self.rows + k
            for i in range(row.start, row.end):
                self.energy.dual[self.places[i]] = self.u[i] if row.weight < INFINITY else x[i]

    cdef void remember_folded(self) noexcept nogil:
        """After `value`: their conditionals, as a start for regions that do not fold them."""
        cdef const Piece* piece
        cdef double total
        cdef Py_ssize_t j, row, i, at
        complete_masses(self)
        for j in range(self.energy.scopes.n_tables):
            piece = self.energy.pieces + j
            for row in range(piece.size // piece.width if self.folds[j] >= 0 else 0):
                at, total = piece.at + row * piece.width, 0
                for i in range(at, at + piece.width):
                    total += self.mass[i]
                for i in range(at, at + piece.width if total else at):
                    self.energy.dual[i] = log(max(self.mass[i] / total, DBL_MIN))

    cdef double value(self, const double* x) noexcept nogil:
        """With the offsets, at the temperature. Sets the beliefs' conditionals."""
        set_tables(self, x, -1 / self.temperature, True)
        cdef double part = 0 if self.tangents else self.energy.gamma / self.temperature
        set_powers(self, self.temperature, part, self.limit)
        return -self.temperature * sum_upward(
            &self.passes, <real*>self.tables, self.beliefs.conditional, NULL
        )

    cdef void slope(self, double* gradient, double* scaling) noexcept nogil:
        """After `value`: the masses, its gradient, and the inverse of its curvature by entry.

        gradient · scaling is the step that would be exact for a row or a tie by itself.
        """
        cdef (double*) mass = self.mass, powers = self.powers
        cdef const Row* row
        cdef const Tie* tie
        cdef double total, step, t = self.temperature
        cdef Py_ssize_t k, i, size
        marginals(&self.passes, self.beliefs, <real*>mass)
        for k in range(self.n_rows):  # at first, `gradient` has the mass and `scaling` its target
            row, total = self.rows + k, 0
            for i in range(row.start, row.end):
                gradient[i] = mass[self.places[i]]
                total += gradient[i]
            for i in range(row.start, row.end):
                scaling[i] = total * self.q[i]
        for k in range(self.regions.n_ties):
            size = <Py_ssize_t>self.regions.ties[k].clique.size
            for i in range(self.tie_starts[k], self.tie_starts[k + 1]):
                gradient[i], scaling[i] = mass[self.places[i]], mass[self.places[i] + size]
        for i in range(self.logits_at):
            total = log_mean(gradient[i] + RARE, scaling[i] + RARE)
            gradient[i], scaling[i] = gradient[i] - scaling[i], t / total
        for k in range(self.n_rows):
            row = self.rows + k
            step = 1 / (1 + t / row.weight)
            for i in range(row.start, row.end):
                scaling[i] *= step
        for k in range(self.regions.n_ties):
            tie = self.regions.ties + k
            step = 1 / (1 / powers[tie.region] + 1 / powers[tie.partner])
            for i in range(self.tie_starts[k], self.tie_starts[k + 1]):
                scaling[i] *= step
        share_slopes(self, gradient + self.logits_at, scaling + self.logits_at)

    cdef double bound(self, const double* x) noexcept nogil:
        """No distribution scores less. It leaves the beliefs as they are, but not the tables.

        No number in the pass exceeds the sum of the tables' largest, and each link and node rounds
        it a few times. That much is taken off.
        """
        cdef const Node* node
        cdef double t = self.energy.gamma or NEARLY_ZERO * self.energy.scale
        cdef double size = self.energy.magnitude, roundings = 16, value, largest
        cdef Py_ssize_t k, i, j
        set_tables(self, x, -1 / t, False)
        set_powers(self, t, 1, False)
        value = -t * sum_upward(&self.passes, <real*>self.tables, NULL, NULL)
        for k in range(self.regions.n_regions):
            node = self.regions.tree.nodes + k
            size += t * self.powers[k] * node.card
            roundings += node.n_links + 2
            for j in range(node.n_tables):
                largest = 0
                for i in range(node.links[j].at, node.links[j].at + node.links[j].size):
                    if self.tables[i] > -INFINITY:
                        largest = max(largest, fabs(self.tables[i]))
                size += largest * t
        self.rounding = DBL_EPSILON * roundings * size
        return value - self.rounding

    cdef void take_tangents(self, bint limit) noexcept nogil:
        """After `slope`: put into the offsets the entropies that a distribution should not gain.

        Each region's entropy now counts in full, so each tie's is taken off, as in belief
        propagation. For the `limit`, the rest of IDef is added. Both go in as tangents.
        """
        cdef const Piece* piece = self.energy.pieces
        cdef double t = self.temperature
        cdef Py_ssize_t k, i, at = self.energy.n
        self.tangents, self.limit = True, limit
        for k in range(self.regions.n_ties):
            tie_conditionals(self, k, at, self.mass + at)
            for i in range(self.tie_starts[k], self.tie_starts[k + 1]):
                self.offset[i] = -t / 2 * self.mass[self.places[i]]
            at += 2 * <Py_ssize_t>self.regions.ties[k].clique.size
        for i in range(self.ties_at if limit else 0):
            while self.places[i] >= piece.at + piece.size:
                piece += 1
            self.offset[i] = -t * piece.alpha * self.u[i]

    cdef double entropy(self) noexcept nogil:
        """After `slope`: the beliefs' estimate of the entropy, exact if nothing is split.

        It also completes the terms' masses.
        """
        cdef Py_ssize_t k, at = self.energy.n
        cdef double total = 0
        complete_masses(self)
        for k in range(self.regions.n_regions):
            measure_entropy(self, k)
            total += self.entropies[k]
        for k in range(self.regions.n_ties):
            total -= tie_conditionals(self, k, at, self.mass + at)
            at += 2 * <Py_ssize_t>self.regions.ties[k].clique.size
        return total

    cdef double score(self) noexcept nogil:
        """After `value`, if nothing is split and no row is hard: that of the beliefs."""
        self.passes.first_wanted = 0
        marginals(&self.passes, self.beliefs, <real*>self.mass)
        cdef double gamma = self.energy.gamma, cost = self.energy.expected(self.mass, NULL)
        return cost - gamma * self.entropy() if gamma else cost

    cdef const double* log_conditionals(self) noexcept nogil:
        """After `value`: replace the beliefs' conditionals by logs, which do not underflow."""
        sum_upward(&self.passes, <real*>self.tables, NULL, self.beliefs.conditional)
        return <double*>self.beliefs.conditional


cdef Relaxation relax(
    Energy energy, Regions regions, Monitor* monitor, int n_threads, bint beliefs
):
    """Without `beliefs`, it has only a bound."""
    cdef Relaxation r = Relaxation.__new__(Relaxation)
    cdef int j, n = regions.n_regions
    regions.wire()
    r.energy, r.regions, r.arena = energy, regions, Arena()
    open_passes(&r.passes, &r.stack, &regions.tree, monitor, n_threads)
    if beliefs:
        r.beliefs = push_cliques(&r.stack, &regions.tree)
    if r.stack.exhausted:
        raise MemoryError
    r.tables, r.mass = vector(r, regions.tree.table_entries), vector(r, regions.tree.table_entries)
    r.shares, r.powers, r.entropies = vector(r, n), vector(r, n), vector(r, n)
    r.passes.powers, r.folds = r.powers, r.arena.ints(energy.scopes.n_tables, 0)
    r.first_rows = <Py_ssize_t*>r.arena.take(energy.scopes.n_tables + 1, sizeof(Py_ssize_t))
    for j in range(energy.scopes.n_tables):
        r.folds[j] = fold_of(regions, energy.pieces + j, j)
    return r
