/* Heap memory. Bookkeeping uses the calls that cannot fail: they abort when even that little is not to be had.
 * A size that comes from input (a header, a tensor's shape) goes through the `try` calls. */
#pragma once

#include "base/error.h"

#include <stdlib.h>

void *rn_alloc(size_t count, size_t size); /* zeroed; release with free() */
void *rn_realloc(void *memory, size_t count, size_t size);
char *rn_strdup(const char *text);
char *rn_format(const char *format, ...) RN_PRINTF(1, 2);
RN_MUST_USE void *rn_try_alloc(size_t count, size_t size, RnError *err); /* not zeroed */
RN_MUST_USE void *rn_try_realloc(void *memory, size_t count, size_t size, RnError *err);
/* Fails with the kind RN_ERROR_MEMORY. */
bool rn_fail_memory(RnError *err, size_t count, size_t size);
_Noreturn void rn_abort_for_memory(const RnError *err);

#define RN_NEW(Type) ((Type *)rn_alloc(1, sizeof(Type)))

/* A growing array: `RN_LIST(int) list = {0}; RN_PUSH(&list, 1); free(list.items);` */
#define RN_LIST(Type)                                                                                                  \
    struct {                                                                                                           \
        Type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
void *rn_grow(void *items, size_t *capacity, size_t needed, size_t size);
#define RN_PUSH(list, ...)                                                                                             \
    ((list)->items = rn_grow((list)->items, &(list)->capacity, (list)->count + 1, sizeof *(list)->items),              \
     (list)->items[(list)->count++] = (__VA_ARGS__))
