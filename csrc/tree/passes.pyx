"""The passes over an elimination tree, block by block."""

from cpython.time cimport monotonic
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN

from hints cimport prefetch
from links cimport collect, join, spread
from pdgfast._core.monitor cimport abandoned, tend
from pdgfast._core.stack cimport push
from pdgfast._core.tree cimport LARGE, Link, Node
from real cimport clear, copy, exp, fmax, hot, log, padded, reals

cdef double LATE_THREAD = 5e-4  # seconds lost in one region, which show that the cores are busy
cdef double BACK_OFF = 20  # times that loss, for which the passes then keep to one thread
cdef double LONGEST_PAUSE = 2  # to which that time doubles while the cores stay busy
cdef double serial_until = 0, pause = 0

cdef enum:
    LOOK_BLOCKS = 4096  # between two looks at the monitor: some milliseconds
    LOOK_NODES = 1024  # likewise, for small nodes
    MANY_NODES = 1 << 14  # from which their links and tables do not stay in the cache
    AHEAD = 4  # nodes by which their tables are asked for early, and their links twice that
    ROOMS = 4  # for each thread, of a block's size

cdef enum Visit:
    SUM_UP, SCALE_UP, MAX_UP, MEAN_UP, MASS_DOWN, AFRESH_DOWN, REACH_DOWN, SHIFT_DOWN


cdef struct Pass:
    Passes passes
    Visit visit
    real* tables  # going up, the input; going down, the output
    real* separators  # what is sent up or down
    real* cliques  # logs, regrets or deviations: going up, the output; going down, the input
    Cliques mu
    # Going up: NULL, or per clique entry a term to add to the tables. For AFRESH_DOWN: the
    # tables, with the children's messages in `cliques`.
    const real* inputs


cdef void open_passes(
    Passes* p, Stack* stack, const Tree* tree, Monitor* monitor, int n_threads
) noexcept nogil:
    p.tree, p.monitor, p.first_wanted = tree, monitor, 0
    p.powers = NULL
    p.n_threads = n_threads if tree.clique_entries >= LARGE else 1
    cdef Py_ssize_t room = ROOMS * padded(tree.block_size) * p.n_threads
    p.messages = <real*>push(stack, tree.separator_entries, sizeof(real))
    p.partials = <real*>push(stack, tree.partial_entries, sizeof(real))
    p.blocks = <real*>push(stack, room, sizeof(real))
    if not stack.exhausted:
        clear(p.blocks, room)  # as vector loops run on past a block's end


cdef Cliques push_cliques(Stack* stack, const Tree* tree) noexcept nogil:
    return Cliques(<real*>push(stack, tree.clique_entries, sizeof(real)),
                   <real*>push(stack, tree.separator_entries, sizeof(real)))


cdef inline int chunk_at(const Node* node, int rank, int team) noexcept nogil:
    """A thread's first chunk."""
    return node.n_chunks * rank // team


cdef inline int block_at(const Node* node, int chunk) noexcept nogil:
    """A chunk's first block."""
    if chunk == node.n_chunks:
        return node.n_blocks
    return <Py_ssize_t>node.n_blocks * chunk // node.n_chunks


cdef inline const real* source_of(const Pass* p, const Node* node, int j, int b) noexcept nogil:
    cdef const Link* link = node.links + j
    return (p.tables if j < node.n_tables else p.separators) + link.at + link.outer[b]


cdef inline void reset(reals values, Py_ssize_t n, bint times) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(padded(n)):
        values[i] = 1 if times else 0


cdef inline void join_common(
    const Pass* p, const Node* node, real* block, bint times
) noexcept nogil:
    """block = the sum, or product, of the links that are the same in every block."""
    cdef int j
    if p.inputs == NULL or node.n_blocks > 1:
        reset(block, node.card * node.span, times)
    else:
        copy(block, p.inputs + node.at, node.card * node.span)
    for j in range(node.n_links):
        if node.links[j].n_groups == 1:
            spread(node.links + j, <real*>source_of(p, node, j, 0), block, times)


cdef inline void join_links(
    const Pass* p, const Node* node, int b, reals common, reals by_row, reals block, bint times
) noexcept nogil:
    """block = common and the other links. Those with one number for each row are joined first."""
    cdef const Link* link
    cdef const real* source
    cdef Py_ssize_t e, s, span = node.span
    cdef int j
    reset(by_row, node.card, times)
    for j in range(node.n_links):
        link, source = node.links + j, source_of(p, node, j, b)
        if link.n_groups > 1 and link.n_base * link.keep == node.card:
            for e in range(node.card):
                by_row[e] = join(by_row[e], source[link.own[e] if link.keep == 1 else e], times)
    for e in range(node.card):
        for s in range(span):
            block[e * span + s] = join(common[e * span + s], by_row[e], times)
        if p.inputs != NULL:
            for s in range(span):
                block[e * span + s] += p.inputs[node.at + e * node.width + b * span + s]
    for j in range(node.n_links):
        link = node.links + j
        if link.n_groups > 1 and link.n_base * link.keep != node.card:
            spread(link, <real*>source_of(p, node, j, b), block, times)


cdef inline void subtract_top(const Node* node, reals block, reals top) noexcept nogil:
    """top = the largest of each column; block -= top, where -∞ stays -∞."""
    cdef Py_ssize_t e, s, span = node.span
    for s in range(span):
        top[s] = fmax(block[s], block[(node.card - 1) * span + s])
    for e in range(1, node.card - 1):
        for s in range(span):
            top[s] = fmax(top[s], block[e * span + s])
    for e in range(node.card):
        for s in range(span):
            block[e * span + s] -= fmax(top[s], -1e308)


cdef inline void store_rows(const Node* node, reals block, reals rows) noexcept nogil:
    cdef Py_ssize_t e
    for e in range(node.card):
        copy(rows + e * node.width, block + e * node.span, node.span)


cdef inline void normalise(
    const Node* node, real power, reals block, reals total, reals inverse,
    reals message, reals conditional, reals logs,
) noexcept nogil:
    """conditional = exp(block) / its column sums; message += power · their logs; logs -= them."""
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    for s in range(padded(node.card * span)):
        block[s] = exp(block[s])
    for s in range(padded(span)):
        total[s] = block[s]
    for e in range(1, node.card):
        for s in range(span):
            total[s] += block[e * span + s]
    for s in range(padded(span)):
        total[s] = fmax(total[s], 1)  # less only where every state is impossible
        inverse[s] = 1 / total[s]
        total[s] = log(total[s])
    for s in range(span):
        message[s] += power * total[s]
    if conditional != NULL:
        for e in range(node.card):
            for s in range(span):
                conditional[e * width + s] = block[e * span + s] * inverse[s]
    if logs != NULL:
        for e in range(node.card):
            for s in range(span):
                logs[e * width + s] -= total[s]


cdef inline void rescale(
    const Node* node, reals block, reals inverse, reals message, reals conditional
) noexcept nogil:
    """conditional *= block, and is divided by its column sums, which are the message.

    An entry that underflows rules its worlds out, and the rest keep their exact proportions.
    """
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    cdef real value
    for e in range(node.card):
        for s in range(span):
            value = join(block[e * span + s], conditional[e * width + s], True)
            block[e * span + s] = value
            message[s] = value if e == 0 else message[s] + value
    for s in range(span):
        inverse[s] = 1 / fmax(message[s], 1e-300)
    for e in range(node.card):
        for s in range(span):
            conditional[e * width + s] = join(block[e * span + s], inverse[s], True)


cdef inline void centre(
    const Node* node, reals block, reals conditional, reals mass, reals mean, reals deviation
) noexcept nogil:
    """mean = E[block | separator]; deviation = mass (block - mean)."""
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    for s in range(span):
        mean[s] = conditional[s] * block[s]
    for e in range(1, node.card):
        for s in range(span):
            mean[s] += conditional[e * width + s] * block[e * span + s]
    for e in range(node.card):
        for s in range(span):
            deviation[e * width + s] = mass[s] * (block[e * span + s] - mean[s])


cdef bint breaks_off(const Pass* p, int rank) noexcept nogil:
    if rank == 0:
        tend(p.passes.monitor, INFINITY)
    return abandoned(p.passes.monitor)


cdef inline real* shifted(real* values, Py_ssize_t at) noexcept nogil:
    return values if values == NULL else values + at


cdef inline void gather(
    const Pass* p, const Node* node, int rank, int team, bint times
) noexcept nogil:
    cdef Py_ssize_t room = padded(p.passes.tree.block_size), at, separator_at
    cdef real* block = p.passes.blocks + ROOMS * room * rank
    cdef real* cliques
    cdef int b, i, first = 0, last = node.n_blocks
    cdef real power = 1
    if p.passes.powers != NULL and p.visit == SUM_UP:
        power = p.passes.powers[node - p.passes.tree.nodes]
    if team > 1:
        first = block_at(node, chunk_at(node, rank, team))
        last = block_at(node, chunk_at(node, rank + 1, team))
    join_common(p, node, block + 3 * room if node.n_blocks > 1 else block, times)
    for b in range(first, last):
        if b % LOOK_BLOCKS == LOOK_BLOCKS - 1 and breaks_off(p, rank):
            return
        at, separator_at = node.at + b * node.span, node.separator_at + b * node.span
        cliques = shifted(p.cliques, at)
        if node.n_blocks > 1:
            join_links(p, node, b, block + 3 * room, block + room, block, times)
        if times:
            rescale(node, block, block + room, p.separators + separator_at, p.mu.conditional + at)
            continue
        if p.visit == MEAN_UP:
            centre(node, block, p.mu.conditional + at, p.mu.separators + separator_at,
                   p.separators + separator_at, cliques)
            continue
        subtract_top(node, block, p.separators + separator_at)
        if power != 1:
            for i in range(node.card * node.span):
                block[i] *= 1 / power
        if cliques != NULL:
            store_rows(node, block, cliques)
        if p.visit == SUM_UP:
            normalise(node, power, block, block + room, block + 2 * room,
                      p.separators + separator_at, shifted(p.mu.conditional, at), cliques)


cdef hot visit_upward(const Pass* p, const Node* node, int rank, int team) noexcept nogil:
    if p.visit == SCALE_UP:
        gather(p, node, rank, team, True)
    else:
        gather(p, node, rank, team, False)


cdef inline void weigh(
    const Node* node, Visit visit, reals conditional, reals above, reals cliques, reals block
) noexcept nogil:
    """What a block sends down, given what its separator got from above."""
    cdef Py_ssize_t e, s, span = node.span, width = node.width
    for e in range(node.card):
        if visit == MASS_DOWN:
            for s in range(span):
                block[e * span + s] = conditional[e * width + s] * above[s]
        elif visit == SHIFT_DOWN:
            for s in range(span):
                block[e * span + s] = conditional[e * width + s] * (
                    above[s] + cliques[e * width + s]
                )
        else:
            for s in range(span):
                block[e * span + s] = above[s] > 0 and cliques[e * width + s] > -INFINITY


cdef inline void weigh_afresh(const Pass* p, const Node* node, int b, reals block) noexcept nogil:
    """block = μ on it, where its separator holds log μ less the message that it sent up."""
    cdef const real* above = p.separators + node.separator_at + b * node.span
    cdef const real* message = p.cliques
    cdef const Link* link
    cdef Py_ssize_t e, s
    cdef int j
    for e in range(node.card):
        copy(block + e * node.span, above, node.span)
    for j in range(node.n_links):
        link = node.links + j
        spread(link, <real*>(p.inputs + link.at if j < node.n_tables else message) + link.outer[b],
               block, False)
        message += link.size if j >= node.n_tables else 0
    for s in range(node.card * node.span):
        block[s] = exp(block[s])


cdef inline real* sums_of(const Pass* p, const Node* node, int j) noexcept nogil:
    """The table into which a downward pass sums for link j."""
    return (p.tables if j < node.n_tables else p.separators) + node.links[j].at


cdef inline bint is_wanted(const Pass* p, const Node* node, int j) noexcept nogil:
    return node.links[j].at >= p.passes.first_wanted or j >= node.n_tables


cdef inline real* partial_sums(const Pass* p, const Link* link, int chunk) noexcept nogil:
    return p.passes.partials + link.partial_at + chunk * <Py_ssize_t>(link.size + 8)


cdef void clear_children(const Pass* p, const Node* node, int rank, int team) noexcept nogil:
    cdef Py_ssize_t size
    cdef int j
    for j in range(node.n_tables, node.n_links):
        size = node.links[j].size
        clear(sums_of(p, node, j) + size * rank // team,
              size * (rank + 1) // team - size * rank // team)


cdef inline bint owns(const Link* link, int b, int j, int rank, int team) noexcept nogil:
    """Whether a thread has all the blocks that add to the same entries of link j as block b."""
    cdef Py_ssize_t owner = (2 * <Py_ssize_t>link.group[b] + 1) * team // (2 * link.n_groups)
    return (owner + j * (link.n_groups < team)) % team == rank


cdef hot visit_downward(const Pass* p, const Node* node, int rank, int team) noexcept nogil:
    """Sums keep their order: a link has sums by chunk, or else one thread for each entry."""
    cdef real* block = p.passes.blocks + ROOMS * padded(p.passes.tree.block_size) * rank
    cdef real* above = p.separators + node.separator_at
    cdef real* sums
    cdef const Link* link
    cdef Py_ssize_t at
    cdef bint ready, mine
    cdef int chunk, first = 0, last, b, j
    for chunk in range(node.n_chunks):
        last = block_at(node, chunk + 1)
        mine = team == 1 or chunk_at(node, rank, team) <= chunk < chunk_at(node, rank + 1, team)
        for b in range(first, last):
            if b % LOOK_BLOCKS == LOOK_BLOCKS - 1 and breaks_off(p, rank):
                return
            at, ready = node.at + b * node.span, False
            for j in range(node.n_links):
                link = node.links + j
                if not is_wanted(p, node, j):
                    continue
                if link.partial_at >= 0 and mine:
                    sums = partial_sums(p, link, chunk)
                    if b == first:
                        clear(sums, link.size)
                elif link.partial_at < 0 and (team == 1 or owns(link, b, j, rank, team)):
                    sums = sums_of(p, node, j)
                else:
                    continue
                if not ready and p.visit == AFRESH_DOWN:
                    weigh_afresh(p, node, b, block)
                elif not ready:
                    weigh(node, p.visit, shifted(p.mu.conditional, at), above + b * node.span,
                          shifted(p.cliques, at), block)
                ready = True
                collect(link, block, sums + link.outer[b])
        first = last


cdef void add_partials(const Pass* p, const Node* node) noexcept nogil:
    cdef real* sums
    cdef const real* partial
    cdef int j, chunk, i
    for j in range(node.n_links):
        if node.links[j].partial_at < 0 or not is_wanted(p, node, j):
            continue
        for chunk in range(node.n_chunks):
            sums, partial = sums_of(p, node, j), partial_sums(p, node.links + j, chunk)
            for i in range(node.links[j].size):
                sums[i] += partial[i]


ctypedef void (*Visitor)(const Pass*, const Node*, int, int) noexcept nogil


cdef void visit_large(Visitor visitor, const Pass* p, const Node* node) noexcept nogil:
    """Share a node among the threads, unless waiting for them has lately cost more than it gave."""
    global serial_until, pause
    cdef double start, own = 0, lost
    cdef double* own_time = &own
    cdef int rank, team = p.passes.n_threads
    if breaks_off(p, 0):
        return
    start = monotonic()
    if team == 1 or start < serial_until:
        visitor(p, node, 0, 1)
        return
    for rank in prange(team, num_threads=team, schedule="static"):
        visitor(p, node, rank, team)
        if rank == 0:
            own_time[0] = monotonic() - start
    lost = monotonic() - start - own * team
    if lost > LATE_THREAD:
        pause = min(max(2 * pause, BACK_OFF * lost), LONGEST_PAUSE)
        serial_until = start + pause
    else:
        pause = max(pause - BACK_OFF * own, 0.0)


cdef inline const Node* node_at(const Pass* p, int n, int step) noexcept nogil:
    """Node n. Prefetches for later ones, as small nodes wait for memory more than they work."""
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef int j
    if tree.n_nodes < MANY_NODES or not 0 <= n + 2 * step < tree.n_nodes:
        return tree.nodes + n
    node = tree.nodes + n + 2 * step
    for j in range(node.n_links):
        prefetch(&node.links[j].at)
        prefetch(&node.links[j].rest)
    node = tree.nodes + n + step
    for j in range(node.n_links):
        prefetch((p.tables if j < node.n_tables else p.separators) + node.links[j].at)
        prefetch(node.links[j].own)
    return tree.nodes + n


cdef real upward(
    Passes* passes, Visit visit, const real* tables, real* cliques, Cliques mu, const real* base
) noexcept nogil:
    cdef Pass p = Pass(passes[0], visit, <real*>tables, passes.messages, cliques, mu, base)
    cdef const Node* node
    cdef real total = 0, sent
    cdef int n
    for n in range(passes.tree.n_nodes):
        if n % LOOK_NODES == LOOK_NODES - 1 and breaks_off(&p, 0):
            break
        node = node_at(&p, n, AHEAD)
        if node.card * node.width >= LARGE:
            visit_large(visit_upward, &p, node)
        else:
            visit_upward(&p, node, 0, 1)
        if node.parent < 0:
            sent = passes.messages[node.separator_at]
            total += log(sent) + 0 * sent if visit == SCALE_UP else sent  # which keeps a NaN
    return NAN if abandoned(passes.monitor) else total


cdef void send_down(const Pass* p, const Node* node) noexcept nogil:
    if node.card * node.width >= LARGE:
        visit_large(clear_children, p, node)
        visit_large(visit_downward, p, node)
        add_partials(p, node)
    else:
        clear_children(p, node, 0, 1)
        visit_downward(p, node, 0, 1)


cdef void downward(Pass p) noexcept nogil:
    cdef const Tree* tree = p.passes.tree
    cdef const Node* node
    cdef int n
    clear(p.tables, tree.table_entries)
    for n in range(tree.n_nodes - 1, -1, -1):
        if n % LOOK_NODES == LOOK_NODES - 1 and breaks_off(&p, 0):
            break
        node = node_at(&p, n, -AHEAD)
        if node.parent < 0:
            p.separators[node.separator_at] = p.visit != SHIFT_DOWN
        send_down(&p, node)
    if tree.table_entries and abandoned(p.passes.monitor):
        p.tables[0] = NAN


cdef void marginals_afresh(
    Passes* passes, const real* tables, real* saved, real* out
) noexcept nogil:
    cdef Pass p = Pass(
        passes[0], AFRESH_DOWN, out, passes.messages, saved, Cliques(NULL, NULL), tables
    )
    cdef const Node* node
    cdef real* sums
    cdef Py_ssize_t i
    cdef int n, j
    clear(out, passes.tree.table_entries)
    for n in range(passes.tree.n_nodes - 1, -1, -1):
        node, saved = passes.tree.nodes + n, p.cliques
        if node.parent < 0:
            p.separators[node.separator_at] *= -1
        for j in range(node.n_tables, node.n_links):
            copy(saved, sums_of(&p, node, j), node.links[j].size)
            saved += node.links[j].size
        send_down(&p, node)
        saved = p.cliques
        for j in range(node.n_tables, node.n_links):
            sums = sums_of(&p, node, j)
            for i in range(node.links[j].size):
                sums[i] = log(sums[i]) - fmax(saved[i], -1e300)
            saved += node.links[j].size


cdef real sum_upward(Passes* p, const real* tables, real* conditional, real* logs) noexcept nogil:
    return upward(p, SUM_UP, tables, logs, Cliques(conditional, NULL), NULL)


cdef real tilt_upward(
    Passes* p, const real* base, const real* tables, real* conditional, real* logs
) noexcept nogil:
    return upward(p, SUM_UP, tables, logs, Cliques(conditional, NULL), base)


cdef real scale_upward(Passes* p, const real* factors, real* conditional) noexcept nogil:
    return upward(p, SCALE_UP, factors, NULL, Cliques(conditional, NULL), NULL)


cdef void marginals(Passes* p, Cliques mu, real* out) noexcept nogil:
    downward(Pass(p[0], MASS_DOWN, out, mu.separators, NULL, mu, NULL))


cdef real max_upward(Passes* p, const real* tables, real* regret) noexcept nogil:
    return upward(p, MAX_UP, tables, regret, Cliques(NULL, NULL), NULL)


cdef void reachable(Passes* p, const real* regret, real* separators, real* out) noexcept nogil:
    downward(Pass(p[0], REACH_DOWN, out, separators, <real*>regret, Cliques(NULL, NULL), NULL))


cdef void mark_live(
    const Tree* tree, const real* regret, const real* separators, unsigned char* live
) noexcept nogil:
    cdef const Node* node
    cdef Py_ssize_t at, e, s
    cdef int k
    for k in range(tree.n_nodes):
        node = tree.nodes + k
        for e in range(node.card):
            at = node.at + e * node.width
            for s in range(node.width):
                live[at + s] = (separators[node.separator_at + s] > 0) & (regret[at + s] == 0)


cdef void covariance(
    Passes* p, Cliques mu, const real* tables, real* clique_scratch, real* out
) noexcept nogil:
    upward(p, MEAN_UP, tables, clique_scratch, mu, NULL)
    downward(Pass(p[0], SHIFT_DOWN, out, p.messages, clique_scratch, mu, NULL))
