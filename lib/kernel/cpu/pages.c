#include "kernel/cpu/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

static bool is_mapped(size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    (void)bytes;
    return false; /* the sanitizer guards only what comes from the heap */
#else
    return bytes >= HUGE_PAGE;
#endif
}

/* Maps a huge page too much, and gives back what lies outside the aligned block. */
static void *map_aligned(size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (bytes + page - 1) / page * page;
    char *start = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    const size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (before > 0)
        munmap(start, before);
    munmap(start + before + size, HUGE_PAGE - before);
#ifdef MADV_HUGEPAGE
    madvise(start + before, size, MADV_HUGEPAGE);
#endif
    return start + before;
}

static void *take(size_t bytes) {
    if (bytes > SIZE_MAX / 2)
        return NULL;
    if (is_mapped(bytes))
        return map_aligned(bytes);
    void *block;
    return posix_memalign(&block, ALIGNMENT, RN_MAX(bytes, 1)) == 0 ? block : NULL;
}

void *rn_pages_allocate(size_t bytes, RnError *err) {
    void *block = take(bytes);
    if (!block)
        rn_fail_as(err, RN_ERROR_MEMORY, "out of memory: cannot get %.1f MiB more", (double)bytes / (1 << 20));
    return block;
}

void rn_pages_release(void *block, size_t bytes) {
    if (is_mapped(bytes))
        munmap(block, bytes);
    else
        free(block);
}
