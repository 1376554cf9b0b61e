#include "emulator.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, RED_ZONE = 512, PAGE = 2 << 20, MOST_BLOCKS = 4096 };
static const size_t reserved = (size_t)16 << 30;

static char *heap;
static size_t used;
static struct { size_t start, size; } blocks[MOST_BLOCKS]; /* by rising start */
static int block_count;

static size_t round_up(size_t size, size_t step) {
    return (size + step - 1) / step * step;
}

/* Where a block may start after the first `count`. */
static size_t end_of(int count) {
    return RED_ZONE + (count ? round_up(blocks[count - 1].start + blocks[count - 1].size, ALIGNMENT) : 0);
}

void emu_heap_usage(size_t *available, size_t *total) {
    const char *mebibytes = getenv("RN_EMULATED_MIB");
    *total = mebibytes ? strtoull(mebibytes, NULL, 10) << 20 : reserved / 2;
    *available = *total - used;
}

/* With huge pages, changing the protection of all of it is cheap. */
static char *reserve(void) {
    char *start = mmap(NULL, reserved + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EMU_REQUIRE(start != MAP_FAILED, "the host has no room for device memory");
    start += -(uintptr_t)start % PAGE;
    madvise(start, reserved, MADV_HUGEPAGE);
    return start;
}

void *emu_heap_allocate(size_t bytes) {
    if (!heap)
        heap = reserve();
    EMU_REQUIRE(block_count < MOST_BLOCKS, "too many blocks of device memory");
    size_t available, total;
    emu_heap_usage(&available, &total);
    int place = 0;
    while (place < block_count && end_of(place) + bytes + RED_ZONE > blocks[place].start)
        place++;
    const size_t start = end_of(place);
    if (bytes > available || start + bytes + PAGE > reserved)
        return NULL;
    memmove(blocks + place + 1, blocks + place, (size_t)(block_count++ - place) * sizeof *blocks);
    blocks[place].start = start;
    blocks[place].size = bytes;
    used += bytes;
    ASAN_POISON_MEMORY_REGION(heap + start - RED_ZONE, end_of(place + 1) - start + RED_ZONE);
    return heap + start;
}

void emu_heap_release(void *block) {
    int place = 0;
    while (place < block_count && heap + blocks[place].start != block)
        place++;
    EMU_REQUIRE(place < block_count, "cudaFree of %p, which is no block of device memory", block);
    ASAN_POISON_MEMORY_REGION(block, blocks[place].size);
    used -= blocks[place].size;
    memmove(blocks + place, blocks + place + 1, (size_t)(--block_count - place) * sizeof *blocks);
}

void emu_heap_set_accessible(bool accessible) {
    EMU_REQUIRE(!heap || mprotect(heap, round_up(end_of(block_count), PAGE),
                                  accessible ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
                "mprotect failed");
}

bool emu_heap_holds(const void *address) {
    return heap && (uintptr_t)address - (uintptr_t)heap < reserved;
}

void emu_heap_check(const void *start, size_t bytes, const char *what) {
    const uintptr_t at = (uintptr_t)start - (uintptr_t)heap;
    for (int i = 0; i < block_count; i++)
        if (at >= blocks[i].start && at + bytes <= blocks[i].start + blocks[i].size)
            return;
    emu_abort("%s: %zu bytes at %p are not within one block of device memory", what, bytes, start);
}

void emu_heap_poison(void *start, size_t bytes, size_t capacity) {
    ASAN_POISON_MEMORY_REGION(start, round_up(capacity, 8));
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    memset(start, 0xff, bytes);
}
