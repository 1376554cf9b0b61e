#include "data/writers/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum { BLOCK_BYTES = 256 << 10 };

bool rn_spool_open(RnSpool *spool, const char *beside, const char *name, RnError *err) {
    char *path = rn_format("%.*s.rn-spool-XXXXXX", (int)(rn_path_name(beside) - beside), beside);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    *spool = (RnSpool){.name = name, .file = descriptor >= 0 ? fdopen(descriptor, "w+") : NULL};
    if (!spool->file)
        rn_fail_errno(err, "%s", name);
    if (descriptor >= 0)
        unlink(path);
    if (descriptor >= 0 && !spool->file)
        close(descriptor);
    free(path);
    return spool->file != NULL;
}

bool rn_spool_add(RnSpool *spool, const void *bytes, size_t size, RnError *err) {
    spool->size += size;
    return size == 0 || fwrite(bytes, 1, size, spool->file) == size || rn_fail_errno(err, "%s", spool->name);
}

const char *rn_spool_map(RnSpool *spool, RnError *err) {
    if (spool->size == 0)
        return "";
    void *mapping =
        fflush(spool->file) == 0 ? mmap(NULL, spool->size, PROT_READ, MAP_SHARED, fileno(spool->file), 0) : MAP_FAILED;
    if (mapping == MAP_FAILED)
        rn_fail_errno(err, "%s", spool->name);
    return spool->mapping = mapping == MAP_FAILED ? NULL : mapping;
}

bool rn_spool_copy(RnSpool *spool, int descriptor, uint64_t offset, RnError *err) {
    if (spool->size == 0)
        return true;
    if (fseeko(spool->file, 0, SEEK_SET) != 0 || lseek(descriptor, (off_t)offset, SEEK_SET) < 0)
        return rn_fail_errno(err, "%s", spool->name);
    char *block = rn_alloc(BLOCK_BYTES, 1);
    bool ok = true;
    for (size_t done = 0; ok && done < spool->size; done += BLOCK_BYTES) {
        const size_t size = RN_MIN(spool->size - done, (size_t)BLOCK_BYTES);
        ok = (fread(block, 1, size, spool->file) == size || rn_fail_errno(err, "%s", spool->name)) &&
             rn_descriptor_write(descriptor, spool->name, block, size, err);
    }
    free(block);
    return ok;
}

void rn_spool_close(RnSpool *spool) {
    if (spool->mapping)
        munmap(spool->mapping, spool->size);
    if (spool->file)
        fclose(spool->file);
    *spool = (RnSpool){0};
}
