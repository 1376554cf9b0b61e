#include "base/file.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef RN_HAVE_ZLIB
#include <zlib.h>
#endif

enum { READ_STEP = 64 << 10 };

bool rn_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool rn_descriptor_read(int descriptor, const char *name, RnBuffer *into, RnError *err) {
    struct stat status;
    size_t expected = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    for (size_t room = RN_MAX(expected + 1, (size_t)READ_STEP);; room = 1) {
        if (!rn_buffer_reserve(into, room, err))
            return rn_wrap(err, "%s", name);
        ssize_t got = read(descriptor, into->data + into->size, into->capacity - into->size - 1);
        if (got < 0 && errno != EINTR)
            return rn_fail_errno(err, "cannot read %s", name);
        into->size += got > 0 ? (size_t)got : 0;
        into->data[into->size] = '\0';
        if (got == 0)
            return true;
    }
}

bool rn_descriptor_read_at(int descriptor, uint64_t offset, void *bytes, size_t size, RnError *err) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return rn_fail(err, "file ends at byte %zu, expected %zu", (size_t)offset + done, (size_t)offset + size);
        if (got < 0 && errno != EINTR)
            return rn_fail_errno(err, "cannot read");
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool rn_descriptor_write(int descriptor, const char *name, const void *bytes, size_t size, RnError *err) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return rn_fail_errno(err, "cannot write %s", name);
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

bool rn_file_read(const char *path, RnBuffer *into, RnError *err) {
    if (!strcmp(path, "-"))
        return rn_descriptor_read(STDIN_FILENO, "standard input", into, err);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return rn_fail_errno(err, "cannot open %s", path);
    bool ok = rn_descriptor_read(descriptor, path, into, err);
    close(descriptor);
    return ok;
}

#ifdef RN_HAVE_ZLIB
static bool inflate_members(z_stream *stream, const uint8_t *end, RnBuffer *into, RnError *err) {
    for (;;) {
        if (!rn_buffer_reserve(into, READ_STEP, err))
            return false;
        stream->avail_in = (uInt)RN_MIN(end - stream->next_in, INT32_MAX);
        stream->next_out = (Bytef *)into->data + into->size;
        stream->avail_out = (uInt)RN_MIN(into->capacity - into->size - 1, (size_t)INT32_MAX);
        int result = inflate(stream, Z_NO_FLUSH);
        into->size = (size_t)((char *)stream->next_out - into->data);
        into->data[into->size] = '\0';
        if (result == Z_STREAM_END) {
            while (stream->next_in < end && !*stream->next_in) /* padding */
                stream->next_in++;
            if (stream->next_in == end)
                return true;
            inflateReset(stream);
        } else if (result != Z_OK) {
            return rn_fail(err, "damaged gzip data: %s", stream->msg ? stream->msg : "it is cut short");
        }
    }
}

static bool gunzip(const uint8_t *bytes, size_t size, RnBuffer *into, RnError *err) {
    z_stream stream = {.next_in = (Bytef *)bytes};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return rn_fail_memory(err, 1, 1 << MAX_WBITS);
    bool ok = inflate_members(&stream, bytes + size, into, err);
    inflateEnd(&stream);
    return ok;
}
#else
static bool gunzip(const uint8_t *bytes, size_t size, RnBuffer *into, RnError *err) {
    (void)bytes, (void)size, (void)into;
    return rn_fail_not_built(err, "gzip", "zlib1g-dev");
}
#endif

typedef bool Decoder(const uint8_t *bytes, size_t size, RnBuffer *into, RnError *err);

/* Replaces the buffer's bytes from `start` on by what they decode to. */
static bool decode_tail(RnBuffer *buffer, size_t start, Decoder *decode, RnError *err) {
    RnBuffer decoded = {0};
    rn_buffer_add(&decoded, buffer->data, start);
    bool ok = decode((const uint8_t *)buffer->data + start, buffer->size - start, &decoded, err);
    rn_buffer_free(buffer);
    *buffer = decoded;
    return ok;
}

static bool has_bytes_at(const RnBuffer *buffer, size_t start, const char *bytes) {
    return buffer->size - start >= strlen(bytes) && !memcmp(buffer->data + start, bytes, strlen(bytes));
}

bool rn_file_read_unpacked(const char *path, RnBuffer *into, RnError *err) {
    size_t start = into->size;
    if (!rn_file_read(path, into, err))
        return false;
    return !has_bytes_at(into, start, "\x1F\x8B") || decode_tail(into, start, gunzip, err) || rn_wrap(err, "%s", path);
}

/* Without a byte order mark, the zero half of the first character tells the order. */
static bool utf16_to_utf8(const uint8_t *bytes, size_t size, RnBuffer *into, RnError *err) {
    int high = bytes[0] == 0xFE || bytes[0] == 0 ? 0 : 1;
    if (size % 2)
        return rn_fail(err, "UTF-16 text ends in the middle of a character");
    for (size_t at = 0; at < size; at += 2) {
        uint32_t unit = (uint32_t)bytes[at + high] << 8 | bytes[at + !high];
        if (unit >= 0xD800 && unit < 0xE000) {
            at += 2;
            unit = at < size ? rn_utf16_pair(unit, (uint32_t)bytes[at + high] << 8 | bytes[at + !high]) : 0;
            if (!unit)
                return rn_fail(err, "invalid UTF-16 at byte %zu", at - 2);
        }
        rn_utf8_add(into, unit);
    }
    return true;
}

static bool is_utf16(const RnBuffer *buffer, size_t start) {
    const char *text = buffer->data + start;
    size_t size = buffer->size - start;
    return has_bytes_at(buffer, start, "\xFF\xFE") || has_bytes_at(buffer, start, "\xFE\xFF") ||
           (size >= 4 && size % 2 == 0 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3]);
}

bool rn_file_read_text(const char *path, RnBuffer *into, RnError *err) {
    size_t start = into->size;
    if (!rn_file_read_unpacked(path, into, err))
        return false;
    if (is_utf16(into, start) && !decode_tail(into, start, utf16_to_utf8, err))
        return rn_wrap(err, "%s", path);
    if (has_bytes_at(into, start, "\xEF\xBB\xBF")) {
        into->size -= 3;
        memmove(into->data + start, into->data + start + 3, into->size - start + 1);
    }
    return true;
}

bool rn_make_parent_folders(const char *path, RnError *err) {
    char *folder = rn_strdup(path);
    bool ok = true;
    for (char *slash = folder; ok && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!rn_file_exists(folder) && mkdir(folder, 0777) != 0 && errno != EEXIST)
            ok = rn_fail_errno(err, "cannot make the folder %s", folder);
        *slash = '/';
    }
    free(folder);
    return ok;
}

static bool map_descriptor(RnMapping *mapping, int descriptor, const char *path, RnError *err) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return rn_fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return rn_fail(err, "%s is a %s, expected a file", path, S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : (const void *)"";
    if (data == MAP_FAILED)
        return rn_fail_errno(err, "cannot map %s", path);
    *mapping = (RnMapping){data, size};
    return true;
}

bool rn_mapping_open(RnMapping *mapping, const char *path, RnError *err) {
    *mapping = (RnMapping){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return rn_fail_errno(err, "cannot open %s", path);
    bool ok = map_descriptor(mapping, descriptor, path, err);
    close(descriptor);
    return ok;
}

void rn_mapping_close(RnMapping *mapping) {
    if (mapping->size)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (RnMapping){0};
}

const char *rn_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *rn_path_folder(RnArena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? rn_arena_strndup(arena, path, (size_t)RN_MAX(slash - path, 1)) : rn_arena_strdup(arena, ".");
}

char *rn_path_join(RnArena *arena, const char *folder, const char *path) {
    if (path[0] == '/' || !folder[0] || !strcmp(folder, "."))
        return rn_arena_strdup(arena, path);
    return rn_arena_format(arena, "%s%s%s", folder, rn_has_suffix(folder, "/") ? "" : "/", path);
}

bool rn_has_suffix(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
}

bool rn_has_prefix(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}
