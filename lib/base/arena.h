/* Host memory that is released all at once. A zeroed RnArena is empty and ready. Not thread-safe. */
#pragma once

#include "base/error.h"

typedef struct RnArenaBlock RnArenaBlock;
typedef struct {
    RnArenaBlock *first, *current;
} RnArena;
typedef struct {
    RnArenaBlock *block;
    size_t used;
} RnArenaMark;

void *rn_arena_alloc(RnArena *arena, size_t count, size_t size);                               /* zeroed */
RN_MUST_USE void *rn_arena_try_alloc(RnArena *arena, size_t count, size_t size, RnError *err); /* not zeroed */
void *rn_arena_copy(RnArena *arena, const void *bytes, size_t size);
char *rn_arena_strdup(RnArena *arena, const char *text);
char *rn_arena_strndup(RnArena *arena, const char *bytes, size_t length); /* copies all of them, and adds a NUL */
char *rn_arena_format(RnArena *arena, const char *format, ...) RN_PRINTF(2, 3);
#define RN_ARENA_NEW(arena, Type) ((Type *)rn_arena_alloc(arena, 1, sizeof(Type)))

/* Releasing and resetting keep the blocks, so a loop stops allocating after its largest turn. */
RnArenaMark rn_arena_mark(const RnArena *arena);
void rn_arena_release(RnArena *arena, RnArenaMark mark);
void rn_arena_reset(RnArena *arena);
void rn_arena_free(RnArena *arena);
