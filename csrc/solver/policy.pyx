"""The cost of each method, in nanoseconds on one thread, and the choice among them."""

from libc.math cimport INFINITY, log, log10, sqrt

from contract cimport AUTOMATIC, DESCENT, INTERIOR, NEWTON, NORMAL, PRECISE
from real cimport LANES

# How much longer than with AVX-512 the vector loops and the dense factorisation take.
cdef double LOOPS = 1 if LANES >= 8 else 1.1 if LANES == 4 else 2
cdef double FACTORISING = 1 if LANES >= 8 else 1.15 if LANES == 4 else 3

# The descent gets this share of an interior-point step, within these numbers of its own steps.
cdef double DESCENT_SHARE = 0.75, LEAST_DESCENT = 6, MOST_DESCENT = 700
cdef double LINEAR_RATE = 3  # and so many times that at γ > 0, where it converges linearly
cdef double FITTING = 4  # and proportional fitting this many times more, as it stops when slow
cdef double NARROW_PASSES = 25  # a shorter descent does not look for the likely entries
cdef double LEAST_STAGE = 50  # steps of the descent before it looks for them again
cdef double NARROWED = 0.8  # the most that a step on them may cost, as it may fail
cdef double NARROWED_STEP = 3e7, NARROWABLE_STEP = 1e9  # on larger trees it mostly does
cdef double FORCED_DESCENT = 1e5
cdef double STEP_PASSES = 500  # a dearer interior-point step loses to Newton's method
cdef double CHEAP_STEP = 3e8  # but the limit and hard rows are worth this much, for its accuracy
cdef double LAST_RESORT_STEP = 5e9  # and this much where Newton's method fails
cdef double NEWTON_STEPS = 20  # or has taken as long as so many of them
cdef double CACHED_WORK = 2e5, UNCACHED = 5
cdef double RETRY_STEP = 1e8
# Side by side, a dearer step leaves the cache, or loses to the descent, whose rate is √(γ/β).
cdef double LANES_STEP = 2e5, LANES_PASSES = 35, LANES_RATE = 2.5
cdef double LANES_PASS = 1.5e4, LANES_CONVEXITY = 4e-3  # likewise, where the descent loses
# In more precision.
cdef double DOUBTFUL_STEP = 1e5  # the dearest step, in double, that mere doubt is worth
cdef double LONGEST_PASS = 2e7  # the dearest pass, in double, that anything is worth
cdef double PRECISE_STEP = 4e6  # the dearest step, in double, that goes before Newton's method
cdef double LIGHT_STEP_PASSES = 50  # unless it costs no more than so many passes


cdef double pass_time(const Tree* tree) noexcept nogil:
    cdef double loops = 0.6 * tree.link_work + 1.2 * tree.clique_entries + 2.5 * tree.table_entries
    return LOOPS * loops + 60 * tree.n_nodes


cdef double front_time(double n, double m, int n_links) noexcept nogil:
    """To assemble a front of n entries, eliminate m of them, and solve with it twice."""
    cdef double cubes = n * n * n - (n - m) * (n - m) * (n - m)
    cdef double loops = n * n * (0.6 + 0.25 * n_links)
    return FACTORISING * cubes / 130 + LOOPS * loops + n * (50 + 6 * n_links) + 250


cdef double table_time(double entries) noexcept nogil:
    """The rest of an interior-point step."""
    return LOOPS * 15 * entries


cdef inline double out_of_cache(double work) noexcept nogil:
    """How much dearer each look-up of a pass in several directions is, for so many."""
    return min(max(work / CACHED_WORK, 1.0), UNCACHED)


cdef double normal_time(double work, double n_duals, int n_nodes) noexcept nogil:
    """An interior-point step by the normal equations, where a pass has `work` look-ups."""
    cdef double dense = FACTORISING * n_duals * n_duals * (n_duals / 130 + 3)
    cdef double products = 50 + min(n_nodes, 70)  # conjugate gradients need more on a deep tree
    cdef double passes = work * (LOOPS * 0.13 * n_duals + products)
    return passes * out_of_cache(work) + dense


cdef double hessian_passes(const Tree* tree, double n_duals) noexcept nogil:
    """To form and factorise the Hessian of the dual, in passes."""
    cdef double dense = FACTORISING * n_duals * n_duals * n_duals / 130
    return n_duals / 10 * out_of_cache(tree.link_work) + dense / pass_time(tree)


cdef Methods choose(Facts facts, Method forced) noexcept nogil:
    cdef double step_passes = facts.step_time / facts.pass_time
    cdef bint possible = facts.step_fits and facts.step_time < LAST_RESORT_STEP
    cdef bint cheap = (facts.limit or facts.has_hard) and facts.step_time < CHEAP_STEP
    cdef bint light = facts.step_time < PRECISE_STEP or step_passes < LIGHT_STEP_PASSES
    cdef Methods m
    m.interior_first = possible and (step_passes < STEP_PASSES or cheap)
    m.descent_steps = DESCENT_SHARE * step_passes if m.interior_first else MOST_DESCENT
    m.descent_steps = min(max(m.descent_steps, LEAST_DESCENT), MOST_DESCENT)
    m.descent_steps *= LINEAR_RATE if facts.positive_gamma else 1
    if facts.precise:
        m.descent_steps, possible = 0, facts.step_fits and facts.step_time < CHEAP_STEP
        m.interior_first = possible and (light or not facts.handed_over)
    m.interior_last = possible and not m.interior_first
    m.newton_passes = NEWTON_STEPS * step_passes if m.interior_last else INFINITY
    if m.interior_first and (light or facts.has_hard):
        m.newton_passes = 0
    m.retry_far_off = facts.step_time < RETRY_STEP
    if forced != AUTOMATIC and forced != PRECISE:
        m.descent_steps = FORCED_DESCENT if forced == DESCENT else 0
        m.newton_passes = INFINITY if forced == NEWTON else 0
        m.interior_first, m.interior_last = facts.step_fits and forced in (INTERIOR, NORMAL), False
    m.fitting_passes = 0
    if facts.has_hard and facts.positive_gamma and not facts.has_soft_duals:
        m.fitting_passes = FITTING * m.descent_steps
    if facts.has_hard or not facts.has_soft_duals:  # the descent needs a finite, curved score
        m.descent_steps = 0
    return m


cdef bint narrowing_may_pay(double n_steps, double step_time, bint positive_gamma) noexcept nogil:
    """For a descent that may take so many steps."""
    cdef bint lasts = n_steps > NARROW_PASSES * (LINEAR_RATE if positive_gamma else 1)
    return lasts and step_time < NARROWABLE_STEP


cdef double more_descent(Progress p, double step_passes, bint positive_gamma) noexcept nogil:
    """The steps of its next stage, or 0 if the interior-point method would end sooner.

    That takes about a step for each digit that the gap lacks.
    """
    if p.steps == 0:
        return LEAST_STAGE
    cdef double rest = p.stage * log(p.gap) / log(p.earlier_gap / p.gap)  # at its present rate
    cdef double least = step_passes * (LINEAR_RATE if positive_gamma else 1)
    if p.steps < least or 0 < rest < step_passes * (1 + log10(p.gap)):
        return max(p.steps / 2, LEAST_STAGE)
    return 0


cdef bint narrowing_pays(double narrowed_time, double step_time, double pass_time) noexcept nogil:
    return narrowed_time < min(NARROWED * step_time, STEP_PASSES * pass_time, NARROWED_STEP)


cdef Method method_for_lanes(
    const Tree* tree, double step_time, double convexity, bint same_zeros
) noexcept nogil:
    """To solve a batch's models side by side, or AUTOMATIC for none. `convexity` is γ/β."""
    cdef double passes = step_time / pass_time(tree)
    cdef bint small = step_time < LANES_STEP and passes < LANES_PASSES
    if same_zeros and small and passes * sqrt(convexity) < LANES_RATE:
        return INTERIOR
    return DESCENT if convexity > LANES_CONVEXITY and pass_time(tree) < LANES_PASS else AUTOMATIC


cdef bint precision_pays(double step_time, const Tree* tree, bint needed) noexcept nogil:
    if not needed:
        return step_time < DOUBTFUL_STEP
    return step_time < INFINITY and pass_time(tree) < LONGEST_PASS


def methods_for(Facts facts):
    """The automatic choice, from a dict to a dict."""
    return choose(facts, AUTOMATIC)
