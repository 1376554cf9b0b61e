#include "base/arena.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WITH_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(WITH_ASAN)
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { RED_ZONE = 0 };
#endif

enum { ALIGNMENT = 16, CACHE_LINE = 64, LARGE = 256, FIRST_BLOCK = 4 << 10, LARGEST_STEP = 16 << 20 };
enum { HUGE_PAGE = 2 << 20 };

/* The blocks up to `current` are in use, and those after it are empty. */
struct RnArenaBlock {
    RnArenaBlock *next;
    size_t capacity, used;
    _Alignas(CACHE_LINE) char data[];
};

static size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) & ~(multiple - 1);
}

static RnArenaBlock *new_block(size_t capacity) {
    capacity = round_up(capacity, CACHE_LINE);
    bool huge = capacity >= 2 * HUGE_PAGE;
    size_t alignment = huge ? HUGE_PAGE : CACHE_LINE, size = round_up(sizeof(RnArenaBlock) + capacity, alignment);
    RnArenaBlock *block = aligned_alloc(alignment, size);
    if (block) {
        if (huge) /* filling the block then takes far fewer page faults */
            madvise(block, size, MADV_HUGEPAGE);
        *block = (RnArenaBlock){.capacity = capacity};
        ASAN_POISON_MEMORY_REGION(block->data, capacity);
    }
    return block;
}

/* Unlinks the smallest spare block that is large enough. Failing that, it frees the largest, for a new one to replace.
 */
static RnArenaBlock *take_spare(RnArenaBlock **spares, size_t bytes) {
    RnArenaBlock **fitting = NULL, **largest = NULL;
    for (RnArenaBlock **link = spares; *link; link = &(*link)->next) {
        size_t capacity = (*link)->capacity;
        if (capacity >= bytes && (!fitting || capacity < (*fitting)->capacity))
            fitting = link;
        if (!largest || capacity > (*largest)->capacity)
            largest = link;
    }
    RnArenaBlock **link = fitting ? fitting : largest;
    if (!link)
        return NULL;
    RnArenaBlock *block = *link;
    *link = block->next;
    if (fitting)
        return block;
    free(block);
    return NULL;
}

static bool start_block(RnArena *arena, size_t bytes) {
    RnArenaBlock **spares = arena->current ? &arena->current->next : &arena->first;
    size_t step = arena->current ? RN_MIN(2 * arena->current->capacity, (size_t)LARGEST_STEP) : FIRST_BLOCK;
    RnArenaBlock *block = take_spare(spares, bytes);
    if (!block && !(block = new_block(RN_MAX(bytes + bytes / 16, step))))
        return false;
    block->next = *spares;
    *spares = arena->current = block;
    return true;
}

void *rn_arena_try_alloc(RnArena *arena, size_t count, size_t size, RnError *err) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
        rn_fail_memory(err, count, size);
        return NULL;
    }
    size_t start = arena->current ? round_up(arena->current->used, bytes < LARGE ? ALIGNMENT : CACHE_LINE) : 0;
    if (!arena->current || start + bytes + RED_ZONE > arena->current->capacity) {
        if (!start_block(arena, bytes + RED_ZONE)) {
            rn_fail_memory(err, count, size);
            return NULL;
        }
        start = 0;
    }
    arena->current->used = start + bytes + RED_ZONE;
    ASAN_UNPOISON_MEMORY_REGION(arena->current->data + start, bytes);
    return arena->current->data + start;
}

static void *alloc_or_abort(RnArena *arena, size_t count, size_t size) {
    RnError err;
    void *memory = rn_arena_try_alloc(arena, count, size, &err);
    if (!memory)
        rn_abort_for_memory(&err);
    return memory;
}

void *rn_arena_alloc(RnArena *arena, size_t count, size_t size) {
    return memset(alloc_or_abort(arena, count, size), 0, count * size);
}

void *rn_arena_copy(RnArena *arena, const void *bytes, size_t size) {
    void *copy = alloc_or_abort(arena, size, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *rn_arena_strndup(RnArena *arena, const char *bytes, size_t length) {
    char *copy = alloc_or_abort(arena, length + 1, 1);
    copy[length] = '\0';
    return length ? memcpy(copy, bytes, length) : copy;
}

char *rn_arena_strdup(RnArena *arena, const char *text) {
    return rn_arena_strndup(arena, text, strlen(text));
}

char *rn_arena_format(RnArena *arena, const char *format, ...) {
    RnBuffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    rn_buffer_vformat(&text, format, arguments);
    va_end(arguments);
    char *copy = rn_arena_strndup(arena, text.data, text.size);
    rn_buffer_free(&text);
    return copy;
}

RnArenaMark rn_arena_mark(const RnArena *arena) {
    return (RnArenaMark){arena->current, arena->current ? arena->current->used : 0};
}

void rn_arena_release(RnArena *arena, RnArenaMark mark) {
    if (!arena->current)
        return;
    for (RnArenaBlock *block = mark.block ? mark.block : arena->first; block; block = block->next) {
        size_t kept = block == mark.block ? RN_MIN(mark.used, block->used) : 0;
        ASAN_POISON_MEMORY_REGION(block->data + kept, block->used - kept);
        block->used = kept;
        if (block == arena->current)
            break;
    }
    arena->current = mark.block;
}

void rn_arena_reset(RnArena *arena) {
    rn_arena_release(arena, (RnArenaMark){0});
}

void rn_arena_free(RnArena *arena) {
    RnArenaBlock *block = arena->first;
    *arena = (RnArena){0}; /* first, since the arena may live in one of its own blocks */
    while (block) {
        RnArenaBlock *next = block->next;
        free(block);
        block = next;
    }
}
