/* The library is not thread-safe, so one lock covers every call to it. A call also costs as much as reading many
 * kilobytes, so contiguous data is read without it, and chunked data a whole band of rows at a time. */
#include "data/hdf/library.h"

#ifndef RN_HAVE_HDF5

const RnHdf5 *rn_hdf5(RnError *err) {
    rn_fail_not_built(err, "HDF files", "libhdf5-dev");
    return NULL;
}

#else

#include <errno.h>
#include <fcntl.h>
#include <hdf5.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { MAX_AWAKE = 500, MAX_BAND_BYTES = 512 << 10, TEXTS_AT_ONCE = 4096 };
enum { MAX_EXPANSION = 1100 }; /* no compression does better */

struct RnHdf5Storage {
    RnHdf5File *file;
    const char *name;
    hid_t id, type;                   /* negative while the file rests; type is that of memory */
    haddr_t offset;                   /* if the bytes lie in the file as they do in memory; else HADDR_UNDEF */
    int64_t band_rows, chunk_columns; /* a band is the rows of one chunk; chunk_columns is 0 unless it is read raw */
    int64_t band_number;
    RnBuffer band, chunk;
};

struct RnHdf5File {
    const char *path, *name;
    hid_t id;
    int descriptor;
    int readers; /* of the descriptor, outside the lock */
    uint64_t size;
    RN_LIST(RnHdf5Storage *) arrays;
    RnArena arena;
};

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static RnHdf5File *awake[MAX_AWAKE]; /* the files that may hold descriptors */
static size_t awake_limit, next_to_rest;

static void lock(void) {
    pthread_mutex_lock(&library_lock);
}

/* The library's own printing of errors is set for each thread in some builds. */
static void lock_for_library(void) {
    lock();
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static bool unlock(bool result) {
    pthread_mutex_unlock(&library_lock);
    return result;
}

static herr_t take_innermost(unsigned depth, const H5E_error2_t *error, void *result) {
    (void)depth;
    const char *text = error->desc ? error->desc : "unknown error", *reason = strstr(text, "error message = '");
    text = reason ? strchr(reason, '\'') + 1 : text;
    rn_fail(result, "%.*s", (int)RN_MIN(reason ? strcspn(text, "'") : strlen(text), 160), text);
    return 1;
}

/* Must follow the call that failed, since the next one clears the library's errors. */
static bool check(bool ok, const RnHdf5File *file, const char *what, RnError *err) {
    if (ok)
        return true;
    rn_fail(err, "unknown error");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, err);
    return rn_wrap(err, "%s: %s", file->name, what);
}

static void release(hid_t id) {
    if (id >= 0)
        H5Idec_ref(id);
}

static void put_to_rest(RnHdf5File *file) {
    for (size_t i = 0; i < file->arrays.count; i++) {
        RnHdf5Storage *storage = file->arrays.items[i];
        release(storage->type);
        release(storage->id);
        storage->id = storage->type = storage->band_number = -1;
        rn_buffer_free(&storage->band);
        rn_buffer_free(&storage->chunk);
    }
    release(file->id);
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->id = file->descriptor = -1;
    for (size_t i = 0; i < awake_limit; i++)
        awake[i] = awake[i] == file ? NULL : awake[i];
}

/* Opens the descriptor. Where every file that is awake is being read, this one goes over the limit. */
static bool wake(RnHdf5File *file, RnError *err) {
    if (file->descriptor >= 0)
        return true;
    for (size_t tries = 0; tries < awake_limit; tries++) {
        RnHdf5File **place = &awake[next_to_rest++ % awake_limit];
        if (*place && (*place)->readers > 0)
            continue;
        if (*place)
            put_to_rest(*place);
        *place = file;
        break;
    }
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    return file->descriptor >= 0 || rn_fail_errno(err, "%s", file->name);
}

static hid_t file_access(void) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 10, 7)
    H5Pset_file_locking(access, false, true); /* many network file systems have none */
#endif
    return access;
}

static bool wake_library(RnHdf5File *file, RnError *err) {
    if (file->id >= 0)
        return true;
    if (!wake(file, err))
        return false;
    const hid_t access = file_access();
    file->id = H5Fopen(file->path, H5F_ACC_RDONLY, access);
    const bool ok = check(file->id >= 0, file, "not a whole HDF file", err);
    release(access);
    return ok;
}

static bool wake_array(RnHdf5Storage *storage, RnError *err) {
    if (storage->id >= 0)
        return true;
    if (!wake_library(storage->file, err))
        return false;
    storage->id = H5Dopen2(storage->file->id, storage->name, H5P_DEFAULT);
    if (!check(storage->id >= 0, storage->file, storage->name, err))
        return false;
    storage->type = H5Dget_type(storage->id);
    if (H5Tget_order(storage->type) == H5T_ORDER_BE)
        H5Tset_order(storage->type, H5T_ORDER_LE);
    return true;
}

static RnHdf5File *new_file(const char *path, const char *name) {
    RnHdf5File *file = RN_NEW(RnHdf5File);
    file->path = rn_arena_strdup(&file->arena, path);
    file->name = rn_arena_strdup(&file->arena, name);
    file->id = file->descriptor = -1;
    return file;
}

static void rest(RnHdf5File *file) {
    lock_for_library();
    put_to_rest(file);
    unlock(true);
}

static void close_file(RnHdf5File *file) {
    if (!file)
        return;
    rest(file);
    free(file->arrays.items);
    rn_arena_free(&file->arena);
    free(file);
}

static RnHdf5File *open_file(const char *path, RnError *err) {
    RnHdf5File *file = new_file(path, path);
    struct stat status;
    bool ok = stat(path, &status) == 0 || rn_fail_errno(err, "%s", path);
    ok = ok && (S_ISREG(status.st_mode) || rn_fail(err, "%s: not a regular file, expected an HDF file", path));
    ok = ok && (status.st_size > 0 || rn_fail(err, "%s: the file is empty", path));
    file->size = ok ? (uint64_t)status.st_size : 0;
    lock_for_library();
    if (unlock(ok && wake_library(file, err)))
        return file;
    close_file(file);
    return NULL;
}

static bool has(RnHdf5File *file, const char *name) {
    lock_for_library();
    return unlock(wake_library(file, &(RnError){0}) && H5Lexists(file->id, name, H5P_DEFAULT) > 0);
}

static herr_t collect_name(hid_t group, const char *name, const H5L_info_t *info, void *names) {
    (void)group;
    (void)info;
    rn_buffer_add(names, name, strlen(name) + 1);
    return 0;
}

static bool list(RnHdf5File *file, const char *group, RnArena *arena, RnStrings *names, RnError *err) {
    RnBuffer all = {0};
    lock_for_library();
    const bool ok =
        unlock(wake_library(file, err) && check(H5Literate_by_name(file->id, group, H5_INDEX_NAME, H5_ITER_INC, NULL,
                                                                   collect_name, &all, H5P_DEFAULT) >= 0,
                                                file, group, err));
    const char **items = rn_arena_alloc(arena, all.size / 2 + 1, sizeof *items);
    *names = (RnStrings){items, 0};
    for (size_t at = 0; at < all.size; at += strlen(all.data + at) + 1)
        items[names->count++] = rn_arena_strdup(arena, all.data + at);
    rn_buffer_free(&all);
    return ok;
}

/* The caller releases it. Float16 and bool are defined as h5py defines them. */
static hid_t type_of(RnDtype dtype) {
    const hid_t plain[RN_DTYPE_COUNT] = {
        [RN_F32] = H5T_IEEE_F32LE, [RN_F64] = H5T_IEEE_F64LE, [RN_F16] = H5T_IEEE_F32LE, [RN_I8] = H5T_STD_I8LE,
        [RN_I16] = H5T_STD_I16LE,  [RN_I32] = H5T_STD_I32LE,  [RN_I64] = H5T_STD_I64LE,  [RN_U8] = H5T_STD_U8LE,
        [RN_U16] = H5T_STD_U16LE,  [RN_U32] = H5T_STD_U32LE,  [RN_U64] = H5T_STD_U64LE,
    };
    const hid_t type = dtype == RN_BOOL ? H5Tenum_create(H5T_STD_I8LE) : plain[dtype] ? H5Tcopy(plain[dtype]) : -1;
    if (dtype == RN_BOOL) {
        H5Tenum_insert(type, "FALSE", &(int8_t){0});
        H5Tenum_insert(type, "TRUE", &(int8_t){1});
    } else if (dtype == RN_F16) {
        H5Tset_fields(type, 15, 10, 5, 0, 10);
        H5Tset_size(type, 2);
        H5Tset_ebias(type, 15);
    }
    return type;
}

static bool read_form(RnHdf5Array *array, RnError *err) {
    const RnHdf5Storage *storage = array->storage;
    array->is_text = H5Tget_class(storage->type) == H5T_STRING;
    bool known = array->is_text;
    for (int dtype = 0; !known && dtype < RN_DTYPE_COUNT; dtype++) {
        const hid_t type = type_of((RnDtype)dtype);
        known = type >= 0 && H5Tequal(type, storage->type) > 0;
        array->form.dtype = (RnDtype)dtype;
        release(type);
    }
    const hid_t space = H5Dget_space(storage->id);
    hsize_t shape[H5S_MAX_RANK];
    array->form.ndim = H5Sget_simple_extent_dims(space, shape, NULL);
    release(space);
    if (!known || array->form.ndim < 1 || array->form.ndim > (array->is_text ? 1 : RN_MAX_AXES))
        return rn_fail(err, "expected numbers with 1 to %d axes, or a list of texts", RN_MAX_AXES);
    for (int axis = 0; axis < array->form.ndim; axis++)
        array->form.shape[axis] = (int64_t)shape[axis];
    return rn_array_check_shape(&array->form, err);
}

static bool plan_reading(RnHdf5Array *array, RnError *err) {
    RnHdf5Storage *storage = array->storage;
    const RnArray *form = &array->form;
    const hid_t creation = H5Dget_create_plist(storage->id), stored_type = H5Dget_type(storage->id);
    const H5D_layout_t layout = H5Pget_layout(creation);
    const bool is_raw = !array->is_text && H5Tequal(stored_type, storage->type) > 0 && H5Pget_nfilters(creation) == 0;
    hsize_t chunk[H5S_MAX_RANK] = {0};
    if (layout == H5D_CHUNKED && H5Pget_chunk(creation, H5S_MAX_RANK, chunk) == form->ndim && !array->is_text &&
        chunk[0] <= MAX_BAND_BYTES / RN_MAX(rn_array_row_bytes(form), 1)) {
        storage->band_rows = (int64_t)chunk[0];
        storage->chunk_columns = !is_raw ? 0 : form->ndim == 1 ? 1 : chunk[1] <= 1 << 16 ? (int64_t)chunk[1] : 0;
        for (int axis = 2; axis < form->ndim; axis++)
            storage->chunk_columns = (int64_t)chunk[axis] == form->shape[axis] ? storage->chunk_columns : 0;
    }
    if (layout == H5D_CONTIGUOUS && is_raw && H5Dget_storage_size(storage->id) > 0)
        storage->offset = H5Dget_offset(storage->id);
    release(stored_type);
    release(creation);
    const uint64_t items = (uint64_t)RN_MAX(rn_array_count(form), form->shape[0]), width = H5Tget_size(storage->type);
    return layout == H5D_VIRTUAL || (width > 0 && items / MAX_EXPANSION <= storage->file->size / width) ||
           rn_fail(err, "shape %s is too large for a file of %" PRIu64 " bytes",
                   rn_shape_text(form->shape, form->ndim).text, storage->file->size);
}

static bool find(RnHdf5File *file, const char *name, RnHdf5Array *array, RnError *err) {
    if (!has(file, name))
        return rn_fail(err, "%s: has no \"%s\", expected an HDF file in RETURNN's layout", file->name, name);
    lock_for_library();
    *array = (RnHdf5Array){.storage = RN_ARENA_NEW(&file->arena, RnHdf5Storage)};
    *array->storage =
        (RnHdf5Storage){file, rn_arena_strdup(&file->arena, name), -1, -1, HADDR_UNDEF, .band_number = -1};
    RN_PUSH(&file->arrays, array->storage);
    return unlock(wake_array(array->storage, err) &&
                  ((read_form(array, err) && plan_reading(array, err)) || rn_wrap(err, "%s: %s", file->name, name)));
}

static hid_t open_attribute(RnHdf5File *file, const char *object, const char *name, hssize_t *count) {
    const hid_t attribute =
        wake_library(file, &(RnError){0}) ? H5Aopen_by_name(file->id, object, name, H5P_DEFAULT, H5P_DEFAULT) : -1;
    const hid_t space = attribute >= 0 ? H5Aget_space(attribute) : -1;
    *count = space >= 0 ? H5Sget_simple_extent_npoints(space) : 0;
    release(space);
    return attribute;
}

static int64_t get_integer(RnHdf5File *file, const char *object, const char *name) {
    int64_t values[2] = {0};
    hssize_t count;
    lock_for_library();
    const hid_t attribute = open_attribute(file, object, name, &count);
    const bool ok = count >= 1 && count <= 2 && H5Aread(attribute, H5T_NATIVE_INT64, values) >= 0;
    release(attribute);
    return unlock(ok) ? values[0] : 0;
}

static hid_t text_type(void) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static const char *get_text(RnHdf5File *file, const char *name, RnArena *arena) {
    hssize_t count;
    char *text = NULL;
    lock_for_library();
    const hid_t attribute = open_attribute(file, "/", name, &count), type = text_type();
    const char *copy = count == 1 && H5Aread(attribute, type, &text) >= 0 && text ? rn_arena_strdup(arena, text) : NULL;
    H5free_memory(text);
    release(type);
    release(attribute);
    unlock(true);
    return copy;
}

static bool transfer_rows(const RnHdf5Array *array, int64_t first, int64_t rows, bool writing, void *data,
                          RnError *err) {
    const RnHdf5Storage *storage = array->storage;
    hsize_t start[RN_MAX_AXES] = {(hsize_t)first}, shape[RN_MAX_AXES] = {(hsize_t)rows};
    for (int axis = 1; axis < array->form.ndim; axis++)
        shape[axis] = (hsize_t)array->form.shape[axis];
    const hid_t in_file = H5Dget_space(storage->id), in_memory = H5Screate_simple(array->form.ndim, shape, NULL);
    const bool ok =
        check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, shape, NULL) >= 0 &&
                  (writing ? H5Dwrite(storage->id, storage->type, in_memory, in_file, H5P_DEFAULT, data)
                           : H5Dread(storage->id, storage->type, in_memory, in_file, H5P_DEFAULT, data)) >= 0,
              storage->file, storage->name, err);
    release(in_memory);
    release(in_file);
    return ok;
}

/* False, with no error, where a chunk was never written: the library knows what to fill in. */
static bool read_raw_band(const RnHdf5Array *array, int64_t first, int64_t rows) {
    RnHdf5Storage *storage = array->storage;
    const size_t row = rn_array_row_bytes(&array->form);
    const size_t columns = array->form.ndim > 1 ? (size_t)array->form.shape[1] : 1, cell = row / columns;
    const size_t width = (size_t)storage->chunk_columns * cell, chunk_size = width * (size_t)storage->band_rows;
    if (width != row && !rn_buffer_reserve(&storage->chunk, chunk_size, &(RnError){0}))
        return false;
    char *chunk = width == row ? storage->band.data : storage->chunk.data;
    for (size_t column = 0; column < columns; column += (size_t)storage->chunk_columns) {
        const hsize_t place[RN_MAX_AXES] = {(hsize_t)first, column};
        hsize_t stored = 0;
        uint32_t filters;
        if (H5Dget_chunk_storage_size(storage->id, place, &stored) < 0 || stored != chunk_size ||
            H5Dread_chunk(storage->id, H5P_DEFAULT, place, &filters, chunk) < 0)
            return false;
        for (size_t i = 0; width != row && i < (size_t)rows; i++)
            memcpy(storage->band.data + i * row + column * cell, chunk + i * width, RN_MIN(width, row - column * cell));
    }
    return true;
}

static bool read_bands(const RnHdf5Array *array, int64_t first, int64_t rows, char *into, RnError *err) {
    RnHdf5Storage *storage = array->storage;
    const size_t row = rn_array_row_bytes(&array->form);
    if (!rn_buffer_reserve(&storage->band, (size_t)storage->band_rows * row, err))
        return false;
    for (int64_t at = first, end = first + rows; at < end;) {
        const int64_t number = at / storage->band_rows, band_start = number * storage->band_rows;
        const int64_t band_end = RN_MIN(band_start + storage->band_rows, array->form.shape[0]);
        if (number != storage->band_number) {
            storage->band_number = -1;
            if (!(storage->chunk_columns > 0 && read_raw_band(array, band_start, band_end - band_start)) &&
                !transfer_rows(array, band_start, band_end - band_start, false, storage->band.data, err))
                return false;
            storage->band_number = number;
        }
        const int64_t stop = RN_MIN(end, band_end);
        memcpy(into + (size_t)(at - first) * row, storage->band.data + (size_t)(at - band_start) * row,
               (size_t)(stop - at) * row);
        at = stop;
    }
    return true;
}

static bool read_directly(RnHdf5File *file, uint64_t offset, size_t size, char *into, RnError *err) {
    lock();
    bool ok = wake(file, err);
    file->readers++;
    unlock(true);
    for (size_t done = 0; ok && done < size;) {
        const ssize_t got = pread(file->descriptor, into + done, size - done, (off_t)(offset + done));
        if (got == 0)
            ok = rn_fail(err, "%s: the file ends before byte %" PRIu64, file->name, offset + size);
        else if (got < 0 && errno != EINTR)
            ok = rn_fail_errno(err, "%s", file->name);
        done += (size_t)RN_MAX(got, 0);
    }
    lock();
    file->readers--;
    return unlock(ok);
}

static bool read_rows(const RnHdf5Array *array, int64_t first, int64_t rows, void *into, RnError *err) {
    RnHdf5Storage *storage = array->storage;
    const size_t row = rn_array_row_bytes(&array->form);
    if (rows == 0 || row == 0)
        return true;
    if (storage->offset != HADDR_UNDEF)
        return read_directly(storage->file, storage->offset + (size_t)first * row, (size_t)rows * row, into, err);
    lock_for_library();
    return unlock(wake_array(storage, err) &&
                  (storage->band_rows > 0 && (storage->chunk_columns > 0 || rows <= 4 * storage->band_rows)
                       ? read_bands(array, first, rows, into, err)
                       : transfer_rows(array, first, rows, false, into, err)));
}

static bool read_texts(const RnHdf5Array *array, int64_t first, int64_t rows, RnBuffer *into, RnError *err) {
    RnHdf5Storage *storage = array->storage;
    lock_for_library();
    if (rows == 0 || !wake_array(storage, err))
        return unlock(rows == 0);
    const bool is_variable = H5Tis_variable_str(storage->type) > 0;
    const size_t width = is_variable ? sizeof(char *) : H5Tget_size(storage->type);
    char *items = rn_try_alloc((size_t)rows, width, err);
    const bool ok = items && transfer_rows(array, first, rows, false, memset(items, 0, (size_t)rows * width), err);
    for (size_t i = 0; ok && i < (size_t)rows; i++) {
        char *text = is_variable ? ((char **)items)[i] : items + i * width;
        rn_buffer_add(into, text ? text : "", !text ? 0 : is_variable ? strlen(text) : strnlen(text, width));
        rn_buffer_add_char(into, '\0');
        if (is_variable)
            H5free_memory(text);
    }
    free(items);
    return unlock(ok);
}

static RnHdf5File *create(const char *path, const char *name, RnError *err) {
    RnHdf5File *file = new_file(path, name);
    lock_for_library();
    const hid_t access = file_access();
    file->id = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const bool ok = check(file->id >= 0, file, "cannot create the file", err);
    release(access);
    if (unlock(ok))
        return file;
    close_file(file);
    return NULL;
}

static bool add_group(RnHdf5File *file, const char *name, RnError *err) {
    lock_for_library();
    const hid_t group = H5Gcreate2(file->id, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = check(group >= 0, file, name, err);
    release(group);
    return unlock(ok);
}

static hid_t create_array(RnHdf5File *file, const char *name, const RnArray *form, hid_t type, bool is_text,
                          RnError *err) {
    hsize_t shape[RN_MAX_AXES];
    for (int axis = 0; axis < form->ndim; axis++)
        shape[axis] = (hsize_t)form->shape[axis];
    const hid_t space = H5Screate_simple(form->ndim, shape, NULL), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(creation, false); /* the same data gives the same file */
    if (!is_text) {
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
        H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    }
    const hid_t id = H5Dcreate2(file->id, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    check(id >= 0, file, name, err);
    release(creation);
    release(space);
    return id;
}

static bool add_numbers(RnHdf5File *file, const char *name, const RnArray *form, uint64_t *offset, RnError *err) {
    lock_for_library();
    const hid_t type = type_of(form->dtype), id = create_array(file, name, form, type, false, err);
    *offset = id >= 0 ? H5Dget_offset(id) : 0;
    const bool ok = id >= 0 && check(*offset != HADDR_UNDEF || rn_array_count(form) == 0, file, name, err);
    release(id);
    release(type);
    return unlock(ok);
}

static bool add_texts(RnHdf5File *file, const char *name, const char *texts, int64_t count, RnError *err) {
    lock_for_library();
    RnHdf5Storage storage = {file, name, .type = text_type()};
    const RnHdf5Array array = {{.ndim = 1, .shape = {count}}, true, &storage};
    storage.id = create_array(file, name, &array.form, storage.type, true, err);
    bool ok = storage.id >= 0;
    const char *items[TEXTS_AT_ONCE];
    for (int64_t first = 0; ok && first < count; first += TEXTS_AT_ONCE) {
        const int64_t rows = RN_MIN(count - first, TEXTS_AT_ONCE);
        for (int64_t i = 0; i < rows; i++, texts += strlen(texts) + 1)
            items[i] = texts;
        ok = transfer_rows(&array, first, rows, true, items, err);
    }
    release(storage.id);
    release(storage.type);
    return unlock(ok);
}

/* Releases the type. One value makes a scalar. */
static bool set_attribute(RnHdf5File *file, const char *object, const char *name, hid_t type, const void *values,
                          hsize_t count, RnError *err) {
    const hid_t space = count == 1 ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &count, NULL);
    const hid_t attribute =
        H5Acreate_by_name(file->id, object, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = check(attribute >= 0 && H5Awrite(attribute, type, values) >= 0, file, name, err);
    release(attribute);
    release(space);
    release(type);
    return ok;
}

static bool set_integers(RnHdf5File *file, const char *object, const char *name, const int64_t *values, size_t count,
                         RnError *err) {
    lock_for_library();
    return unlock(set_attribute(file, object, name, type_of(RN_I64), values, count, err));
}

static bool set_text(RnHdf5File *file, const char *name, const char *text, RnError *err) {
    lock_for_library();
    return unlock(set_attribute(file, "/", name, text_type(), &text, 1, err));
}

static bool flush(RnHdf5File *file, RnError *err) {
    lock_for_library();
    return unlock(check(H5Fflush(file->id, H5F_SCOPE_LOCAL) >= 0, file, "cannot write", err));
}

static void start_library(void) {
    H5dont_atexit(); /* its handler crashes on a file that a full disk kept from closing */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    awake_limit = RN_MAX(RN_MIN(limit.rlim_cur / 4, (rlim_t)MAX_AWAKE), 2); /* each may hold two descriptors */
}

const RnHdf5 *rn_hdf5(RnError *err) {
    (void)err;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const RnHdf5 functions = {
        .open = open_file,
        .has = has,
        .list = list,
        .find = find,
        .get_integer = get_integer,
        .get_text = get_text,
        .read = read_rows,
        .read_texts = read_texts,
        .rest = rest,
        .create = create,
        .add_group = add_group,
        .add_numbers = add_numbers,
        .add_texts = add_texts,
        .set_integers = set_integers,
        .set_text = set_text,
        .flush = flush,
        .close = close_file,
    };
    pthread_once(&once, start_library);
    return &functions;
}

#endif
