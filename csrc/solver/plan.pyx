"""Plans a solve: the exact reductions, the unconnected parts that remain, and their trees."""

cimport cython
cimport numpy as cnp
from libc.math cimport isnan

from buffers cimport doubles, ints, new_array, read_scopes
from pdgfast._core.order cimport find_order
from pdgfast._core.peel cimport (
    ABSENT, ABSORBED, CORE, COST, FREE, GENERAL, PARTIAL, PEELED, PLAIN, Term, index_hosts,
    reduce_structure,
)
from pdgfast._core.tree cimport MAX_CLIQUE, Node, build_tree
from scopes cimport root_of, table_size

cnp.import_array()

cdef double EFFORT = 4  # of the order search; a solve reads each clique entry hundreds of times
cdef double WORK_BYTES = 41  # per clique entry: four vectors, two over separators, and a flag
cdef double SPARE_BYTES = 5e5  # so that a small part always has room for every method
cdef double TERM_BYTES = 480  # per term entry: the solver's vectors, the results and the indices

cdef double ENTRY_SECONDS = 6e-9  # roughly, for one clique entry in one calibration
cdef double AMPLE_PASSES = 5000  # in which the exact engine nearly always ends, also at γ = 0

KINDS = {"absent": ABSENT, "plain": PLAIN, "general": GENERAL, "cost": COST, "partial": PARTIAL}


cdef double part_bytes(const Part* part) noexcept nogil:
    """The least that the work on a part's cliques needs."""
    return 0 if part.engine == RELAXED else WORK_BYTES * part.order.entries


cdef double plan_bytes(const Plan* plan) noexcept nogil:
    """What a solve holds throughout: the terms, and the distribution."""
    return TERM_BYTES * plan.reduction.term_entries + sizeof(double) * plan.entries


cdef int* number_parts(Plan* plan, Arena arena) except NULL:
    """Each variable's part, or -1 if it was peeled."""
    cdef int n = plan.reduction.scopes.n_variables, t, i, v
    cdef int* parent = arena.ints(n, 0)
    cdef int* part_of = arena.ints(n, 0)
    cdef Term* term
    for v in range(n):
        parent[v] = v
    for t in range(plan.reduction.n_terms):
        term = plan.reduction.terms + t
        if term.fate == CORE:
            for i in range(1, term.n_axes):
                v = root_of(parent, term.axes[0])
                parent[root_of(parent, term.axes[i])] = v
        elif term.fate == PEELED or term.fate == FREE:
            for i in range(term.n_given, term.n_axes):
                part_of[term.axes[i]] = -1
    for v in range(n):
        if part_of[v] == 0 and parent[v] == v:
            part_of[v] = plan.n_parts
            plan.n_parts += 1
    for v in range(n):
        part_of[v] = part_of[root_of(parent, v)]
    return part_of


cdef int order_part(Part* part, Arena arena, const int* tiers) except -1:
    cdef int* own = NULL if tiers == NULL else arena.ints(part.scopes.n_variables, 0)
    cdef int v
    part.ordered = tiers != NULL
    if part.ordered:
        for v in range(part.scopes.n_variables):
            own[v] = tiers[part.variables[v]]
    return find_order(&part.order, arena, &part.scopes, own, EFFORT)


cdef int split_parts(Plan* plan, Arena arena, const int* tiers) except -1:
    cdef int* part_of = number_parts(plan, arena)
    cdef int* local = arena.ints(plan.reduction.scopes.n_variables, 0)
    cdef int* n_members = arena.ints(plan.n_parts, 0)
    cdef int t, i, v, k, largest = 0
    cdef Term* term
    cdef Part* part
    cdef Scopes* scopes
    plan.parts = <Part*>arena.take(plan.n_parts, sizeof(Part))
    for v in range(plan.reduction.scopes.n_variables):
        if part_of[v] >= 0:
            local[v] = plan.parts[part_of[v]].scopes.n_variables
            plan.parts[part_of[v]].scopes.n_variables += 1
    for t in range(plan.reduction.n_terms):
        if plan.reduction.terms[t].fate == CORE:
            k = part_of[plan.reduction.terms[t].axes[0]]
            plan.parts[k].scopes.n_tables += 1
            n_members[k] += plan.reduction.terms[t].n_axes
    for k in range(plan.n_parts):
        part, scopes = plan.parts + k, &plan.parts[k].scopes
        part.variables = arena.ints(scopes.n_variables, 0)
        part.terms = arena.ints(scopes.n_tables, 0)
        scopes.cards = arena.ints(scopes.n_variables, 0)
        scopes.starts = arena.ints(scopes.n_tables + 1, 0)
        scopes.members = arena.ints(n_members[k], 0)
        scopes.n_tables = 0
    for v in range(plan.reduction.scopes.n_variables):
        if part_of[v] >= 0:
            plan.parts[part_of[v]].variables[local[v]] = v
            plan.parts[part_of[v]].scopes.cards[local[v]] = plan.reduction.scopes.cards[v]
    for t in range(plan.reduction.n_terms):
        term = plan.reduction.terms + t
        if term.fate == CORE:
            part = plan.parts + part_of[term.axes[0]]
            k, scopes = part.scopes.n_tables, &part.scopes
            part.terms[k] = t
            part.table_entries += term.size
            for i in range(term.n_axes):
                scopes.members[scopes.starts[k] + i] = local[term.axes[i]]
            scopes.starts[k + 1] = scopes.starts[k] + term.n_axes
            scopes.n_tables += 1
    for k in range(plan.n_parts):
        order_part(plan.parts + k, arena, tiers)
        plan.entries += plan.parts[k].order.entries
        if plan.parts[k].order.entries > plan.parts[largest].order.entries:
            largest = k
    if plan.n_parts:
        k = plan.n_parts - 1
        plan.parts[largest], plan.parts[k] = plan.parts[k], plan.parts[largest]
    return 0


cdef int wire_plan(Plan* plan, Arena arena) except -1:
    """Build the trees and indices, and lay out the solution: the parts, then the peeled terms."""
    cdef Part* part
    cdef Term* term
    cdef int k, i, size
    index_hosts(&plan.reduction, arena)
    for k in range(plan.n_parts):
        part = plan.parts + k
        if part.engine != RELAXED:
            build_tree(&part.tree, arena, &part.scopes, &part.order)
        part.network_at, part.core_at = plan.network_entries, plan.core_entries
        plan.network_entries += part.tree.clique_entries
        plan.core_entries += <Py_ssize_t>part.table_entries
    for k in range(plan.reduction.n_steps - 1, -1, -1):
        term = plan.reduction.terms + plan.reduction.steps[k]
        if term.fate != ABSORBED:
            term.network_at, size = plan.network_entries, term.size // term.width
            for i in range(term.n_given, term.n_axes):
                size *= plan.reduction.scopes.cards[term.axes[i]]
                plan.network_entries += size
    return 0


cdef tuple scope_arrays(list starts, list members):
    return cnp.PyArray_FROM_OT(starts, cnp.NPY_INT32), cnp.PyArray_FROM_OT(members, cnp.NPY_INT32)


def edge_kinds(packed, bint structure):
    """Each edge's kind. Without `structure`, α is ignored, as it may be for the value at γ = 0."""
    arrays, n_given_array, tables, alpha_array, beta_array = packed
    cdef Arena arena = Arena()
    cdef Scopes scopes
    read_scopes(&scopes, arena, arrays)
    cdef int m = scopes.n_tables, t
    cdef const int* n_given = ints(n_given_array, m)
    cdef const double* alpha = doubles(alpha_array, m)
    cdef const double* beta = doubles(beta_array, m)
    cdef double entries = 0
    for t in range(m):
        entries += table_size(&scopes, t)
    cdef const double* table = doubles(tables, <Py_ssize_t>min(entries, 1e18))
    cdef cnp.ndarray result = new_array(cnp.NPY_INT32, m)
    cdef int* kinds = ints(result, m)
    cdef Py_ssize_t i, size, positive, silent
    for t in range(m):
        size, positive, silent = <Py_ssize_t>table_size(&scopes, t), 0, 0
        if not n_given[t]:
            for i in range(size):
                positive += table[i] > 0
        elif alpha[t] == 0:
            for i in range(size):
                silent += isnan(table[i])
        table += size
        if beta[t] == 0 and (alpha[t] == 0 or not structure):
            kinds[t] = ABSENT
        elif silent:
            kinds[t] = PARTIAL
        elif positive == 1 and beta[t] > 0:
            kinds[t] = COST
        else:
            kinds[t] = PLAIN if alpha[t] == 1 or not structure else GENERAL
    return result


@cython.final
cdef class Wiring:
    """The plan for edges of these scopes and kinds: sizes at once, indices on first use.

    The scopes beyond the edges' are probes. No variable is eliminated before one of a lower tier.
    """

    def __cinit__(self, scopes, n_given, kinds, tiers=None):
        cdef Reduction* reduction = &self.plan.reduction
        self.arena = Arena()
        read_scopes(&reduction.scopes, self.arena, scopes)
        cdef int m = min(len(kinds), reduction.scopes.n_tables)
        reduction.n_edges = m
        reduce_structure(reduction, self.arena, ints(n_given, m), ints(kinds, m))
        cdef int n = reduction.scopes.n_variables
        split_parts(&self.plan, self.arena, NULL if tiers is None else ints(tiers, n))

    cdef const Plan* wired(self) except NULL:
        if not self.built:
            self.plan.network_entries = self.plan.core_entries = 0
            wire_plan(&self.plan, self.arena)
            self.built = True
        return &self.plan

    def choose_engines(self, double max_memory, double seconds, double passes, bint slow_proof):
        """Before the first use: relax the parts that would not fit, or not get so many `passes`.

        With `slow_proof`, relax for a lower bound also those that may not get ample ones. A tree
        that is hardly larger than its tables is kept, as regions would be no smaller.
        """
        cdef Plan* plan = &self.plan
        cdef Part* part
        cdef double work = 0, kept = 0, affordable
        cdef bint fits
        cdef int k
        if self.built:
            raise ValueError("the trees are built already")
        plan.entries = 0
        for k in range(plan.n_parts):
            part = plan.parts + k
            part.engine, plan.entries = EXACT, plan.entries + part.order.entries
            fits = plan_bytes(plan) + max(work, part_bytes(part)) <= max_memory
            affordable = seconds / (ENTRY_SECONDS * plan.entries)
            if part.order.widest_entries > MAX_CLIQUE or (
                part.order.entries > 2 * part.table_entries and not (fits and affordable >= passes)
            ):
                part.engine, plan.entries = RELAXED, kept
            elif slow_proof and seconds < AMPLE_PASSES * ENTRY_SECONDS * part.order.entries:
                part.engine = BOTH
            work, kept = max(work, part_bytes(part)), plan.entries

    @property
    def is_relaxed(self):
        """Whether some part has no tree."""
        return any([self.plan.parts[k].engine == RELAXED for k in range(self.plan.n_parts)])

    @property
    def n_parts(self):
        return self.plan.n_parts

    @property
    def n_variables(self):
        """The variables that the reductions leave."""
        return sum([self.plan.parts[k].scopes.n_variables for k in range(self.plan.n_parts)])

    @property
    def term_entries(self):
        return self.plan.reduction.term_entries

    @property
    def entries(self):
        """The entries of all cliques."""
        return self.plan.entries

    @property
    def bytes(self):
        """The least memory in which a solve can run."""
        cdef const Plan* plan = &self.plan
        if not plan.n_parts:
            return plan_bytes(plan)
        return plan_bytes(plan) + part_bytes(plan.parts + plan.n_parts - 1) + SPARE_BYTES

    @property
    def widest(self):
        """The variables of the largest clique."""
        cdef const Part* part = self.plan.parts
        cdef int k
        if not self.plan.n_parts:
            return []
        for k in range(self.plan.n_parts):
            if self.plan.parts[k].order.widest_entries > part.order.widest_entries:
                part = self.plan.parts + k
        cdef const int* starts = part.order.starts + part.order.widest
        return [part.variables[part.order.cliques[k]] for k in range(starts[0], starts[1])]

    @property
    def free_edges(self):
        """The edges whose conditional is their table, whatever the others say."""
        cdef const Reduction* reduction = &self.plan.reduction
        return [t for t in range(reduction.n_edges) if reduction.terms[t].fate == FREE]

    def network_scopes(self):
        """(starts, members) of the solution's conditionals: each a variable, then its parents."""
        cdef const Plan* plan = self.wired()
        cdef const Part* part
        cdef const Node* node
        cdef const Term* term
        cdef list starts = [0], members = []
        cdef int k, n, i
        for k in range(plan.n_parts):
            part = plan.parts + k
            for n in range(part.tree.n_nodes - 1, -1, -1):
                node = part.tree.nodes + n
                for i in range(node.n_members):
                    members.append(part.variables[node.members[i]])
                starts.append(len(members))
        for k in range(plan.reduction.n_steps - 1, -1, -1):
            term = plan.reduction.terms + plan.reduction.steps[k]
            for n in range(term.n_axes if term.fate == ABSORBED else term.n_given, term.n_axes):
                members.append(term.axes[n])
                for i in range(n):
                    members.append(term.axes[i])
                starts.append(len(members))
        return scope_arrays(starts, members)

    def core_scopes(self):
        """(starts, members) of the terms that remain, part by part."""
        cdef const Term* term
        cdef list starts = [0], members = []
        cdef int k, t, i
        for k in range(self.plan.n_parts):
            for t in range(self.plan.parts[k].scopes.n_tables):
                term = self.plan.reduction.terms + self.plan.parts[k].terms[t]
                for i in range(term.n_axes):
                    members.append(term.axes[i])
                starts.append(len(members))
        return scope_arrays(starts, members)
