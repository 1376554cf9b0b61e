#include "data/corpora/archive.h"

#ifdef RN_HAVE_LIBARCHIVE
#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>

enum { BLOCK_SIZE = 512, READ_SIZE = 1 << 16 };

static bool fail(struct archive *reader, RnError *err) {
    const char *reason = archive_error_string(reader);
    return rn_fail(err, "%s", reason ? reason : "damaged or cut short");
}

static bool start(struct archive *reader, const char *path) {
    archive_read_support_format_tar(reader);
    archive_read_support_format_zip(reader);
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    return archive_read_open_filename(reader, path, READ_SIZE) == ARCHIVE_OK;
}

bool rn_archive_is_one(const char *path) {
    struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    const bool is_one = reader && start(reader, path) && archive_read_next_header(reader, &entry) == ARCHIVE_OK;
    archive_read_free(reader);
    return is_one;
}

static const char *plain_name(const char *bytes, const char *utf8) {
    const char *name = bytes ? bytes : utf8;
    while (name && strncmp(name, "./", 2) == 0)
        name += 2;
    return name;
}

static bool is_tar(struct archive *reader) {
    return (archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
}

static bool walk(struct archive *reader, RnArchiveVisitor *visit, void *context, RnError *err) {
    int64_t end = 0; /* of the last member */
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail(reader, err);
        const bool is_whole = archive_entry_sparse_count(entry) == 0;
        const bool lies_open = is_tar(reader) && archive_filter_code(reader, 0) == ARCHIVE_FILTER_NONE && is_whole;
        const RnArchiveMember member = {
            .path = plain_name(archive_entry_pathname(entry), archive_entry_pathname_utf8(entry)),
            .same_as = plain_name(archive_entry_hardlink(entry), archive_entry_hardlink_utf8(entry)),
            .size = (uint64_t)archive_entry_size(entry),
            .offset = lies_open ? archive_filter_bytes(reader, 0) : -1,
            .reader = reader};
        end = archive_filter_bytes(reader, 0) + (is_whole ? archive_entry_size(entry) : 0);
        if (!member.path)
            return rn_fail(err, "a member's name cannot be read");
        if (archive_entry_filetype(entry) != AE_IFDIR && !visit(context, &member, err))
            return rn_wrap(err, "member \"%s\"", member.path);
    }
    return !is_tar(reader) || archive_filter_bytes(reader, 0) >= end + BLOCK_SIZE ||
           rn_fail(err, "cut short: the end mark after byte %" PRId64 " is missing", end);
}

bool rn_archive_walk(const char *path, RnArchiveVisitor *visit, void *context, RnError *err) {
    struct archive *reader = archive_read_new();
    if (!reader)
        return rn_fail_as(err, RN_ERROR_MEMORY, "out of memory");
    const bool ok = start(reader, path) ? walk(reader, visit, context, err) : fail(reader, err);
    archive_read_free(reader);
    return ok || rn_wrap(err, "%s", path);
}

bool rn_archive_copy(const RnArchiveMember *member, RnStore *into, RnError *err) {
    char piece[READ_SIZE];
    for (la_ssize_t size; (size = archive_read_data(member->reader, piece, sizeof piece)) != 0;)
        if (!(size > 0 ? rn_store_append(into, piece, (size_t)size, err) : fail(member->reader, err)))
            return false;
    return true;
}
#else
#include "base/file.h"

bool rn_archive_is_one(const char *path) {
    return rn_has_suffix(path, ".tar") || rn_has_suffix(path, ".tar.gz") || rn_has_suffix(path, ".tgz");
}

bool rn_archive_walk(const char *path, RnArchiveVisitor *visit, void *context, RnError *err) {
    (void)path, (void)visit, (void)context;
    return rn_fail_not_built(err, "a tar archive", "libarchive-dev");
}

bool rn_archive_copy(const RnArchiveMember *member, RnStore *into, RnError *err) {
    (void)member, (void)into;
    return rn_fail_not_built(err, "a tar archive", "libarchive-dev");
}
#endif
