#include "tensor/record.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

bool rn_name_is_reserved(const char *name) {
    return name[0] == 'r' && name[1] == 'n' && (name[2] == '\0' || name[2] == '.');
}

void rn_record_set_tag(RnRecord *record, const char *tag) {
    record->tag = tag ? rn_arena_strdup(&record->arena, tag) : NULL;
}

void rn_record_set_text(RnRecord *record, const char *name, const char *text, size_t size) {
    const RnNamedText entry = {rn_arena_strdup(&record->arena, name),
                               rn_arena_strndup(&record->arena, size ? text : "", size), size};
    const RnNamedText *old = rn_record_text(record, name);
    if (old)
        record->texts.items[old - record->texts.items] = entry;
    else
        RN_PUSH(&record->texts, entry);
}

void rn_record_add(RnRecord *record, const char *name, RnArray array) {
    const RnNamedArray entry = {rn_arena_strdup(&record->arena, name), array};
    RN_PUSH(&record->arrays, entry);
}

void *rn_record_add_new(RnRecord *record, const char *name, RnDtype dtype, int ndim, const int64_t *shape,
                        RnError *err) {
    assert(ndim >= 0 && ndim <= RN_MAX_AXES);
    RnArray array = {.dtype = dtype, .ndim = ndim};
    for (int axis = 0; axis < ndim; axis++)
        array.shape[axis] = shape[axis];
    if (!rn_array_alloc(&array, &record->arena, err))
        return NULL;
    rn_record_add(record, name, array);
    return array.data;
}

RnArray *rn_record_array(const RnRecord *record, const char *name) {
    for (size_t i = 0; i < record->arrays.count; i++)
        if (strcmp(record->arrays.items[i].name, name) == 0)
            return &record->arrays.items[i].array;
    return NULL;
}

const RnNamedText *rn_record_text(const RnRecord *record, const char *name) {
    for (size_t i = 0; i < record->texts.count; i++)
        if (strcmp(record->texts.items[i].name, name) == 0)
            return &record->texts.items[i];
    return NULL;
}

void rn_record_remove(RnRecord *record, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < record->arrays.count; i++)
        if (strcmp(record->arrays.items[i].name, name) != 0)
            record->arrays.items[kept++] = record->arrays.items[i];
    record->arrays.count = kept;
    kept = 0;
    for (size_t i = 0; i < record->texts.count; i++)
        if (strcmp(record->texts.items[i].name, name) != 0)
            record->texts.items[kept++] = record->texts.items[i];
    record->texts.count = kept;
}

bool rn_record_copy(RnRecord *to, const RnRecord *from, RnError *err) {
    rn_record_clear(to);
    rn_record_set_tag(to, from->tag);
    return rn_record_add_copy(to, from, err);
}

bool rn_record_add_copy(RnRecord *to, const RnRecord *from, RnError *err) {
    for (size_t i = 0; i < from->texts.count; i++) {
        const RnNamedText *text = &from->texts.items[i];
        rn_record_set_text(to, text->name, text->text, text->size);
    }
    for (size_t i = 0; i < from->arrays.count; i++) {
        const RnArray *array = &from->arrays.items[i].array;
        void *data = rn_record_add_new(to, from->arrays.items[i].name, array->dtype, array->ndim, array->shape, err);
        if (!data)
            return false;
        if (rn_array_bytes(array) > 0)
            memcpy(data, array->data, rn_array_bytes(array));
    }
    return true;
}

void rn_record_swap(RnRecord *a, RnRecord *b) {
    const RnRecord held = *a;
    *a = *b;
    *b = held;
}

void rn_record_clear(RnRecord *record) {
    record->tag = NULL;
    record->arrays.count = record->texts.count = 0;
    rn_arena_reset(&record->arena);
}

void rn_record_free(RnRecord *record) {
    free(record->arrays.items);
    free(record->texts.items);
    rn_arena_free(&record->arena);
    *record = (RnRecord){0};
}
