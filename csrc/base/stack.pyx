"""The stack of working memory. Its blocks are kept, so that a batch allocates only once."""

from libc.stdlib cimport free, malloc

from hints cimport advise_large

cdef enum:
    LINE = 64  # a cache line, and the widest vector
    LEAST_BLOCK = 1 << 21  # with smaller ones, malloc gives the pages back after every solve
    LATER_BLOCK = 1 << 23  # large enough for huge pages


cdef void open_stack(Stack* stack) noexcept nogil:
    stack[0] = Stack(NULL, Top(&stack.blocks, NULL, 0), False)


cdef void free_blocks(Block** link) noexcept nogil:
    cdef Block* block
    while link[0] != NULL:
        block = link[0]
        link[0] = block.next
        free(block)


cdef void close_stack(Stack* stack) noexcept nogil:
    free_blocks(&stack.blocks)


cdef void* push(Stack* stack, Py_ssize_t count, size_t size) noexcept nogil:
    """Memory that starts and ends on a cache line. It is not cleared."""
    cdef size_t wanted = (count * size + LINE) & ~<size_t>(LINE - 1), total
    cdef Block* block = stack.top.next[0]
    if wanted > stack.top.room:
        if block == NULL or block.size < wanted:
            free_blocks(stack.top.next)
            total = LEAST_BLOCK if stack.top.next == &stack.blocks else LATER_BLOCK
            total = max(wanted, total) + 2 * LINE
            block = <Block*>advise_large(malloc(total), total)
            if block == NULL:
                stack.exhausted = True
                return NULL
            block[0], stack.top.next[0] = Block(NULL, total - 2 * LINE), block
        stack.top = Top(&block.next, <char*>(<size_t>(block + 1) + LINE - 1 & -LINE), block.size)
    stack.top.at += wanted
    stack.top.room -= wanted
    return stack.top.at - wanted
