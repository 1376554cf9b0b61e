#include "base/file.h"

#include "base/inputs.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_STEP = 64 << 10 };

bool rn_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

void rn_file_uncache(const char *path) {
    const int descriptor = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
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
    int descriptor = rn_input_open(path, 0);
    if (descriptor < 0)
        return rn_fail_errno(err, "cannot open %s", path);
    bool ok = rn_descriptor_read(descriptor, path, into, err);
    close(descriptor);
    return ok;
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
    int descriptor = rn_input_open(path, O_NONBLOCK);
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
