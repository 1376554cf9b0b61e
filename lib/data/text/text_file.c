#include "data/text/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

enum { PEEK_SIZE = 1 << 16 };

static bool starts_with(const RnStore *store, const char two_bytes[static 2]) {
    char head[2];
    RnError ignored;
    return rn_store_read(store, 0, sizeof head, head, &ignored) && memcmp(head, two_bytes, sizeof head) == 0;
}

static void replace_store(RnTextFile *file, RnStore *store) {
    rn_store_free(file->store);
    file->store = store;
}

static bool append_utf16(RnStore *store, RnStore *utf16, uint64_t limit, RnError *err) {
    RnSpan all;
    if (!rn_store_map(utf16, &all, err))
        return false;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return rn_fail_errno(err, "cannot convert UTF-16");
    char *from = (char *)all.text;
    bool ok = true;
    for (size_t left = all.size; ok && left > 0 && rn_store_size(store) < limit;) {
        char piece[1 << 14], *to = piece;
        size_t room = sizeof piece;
        if (iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG)
            ok = rn_fail(err, "damaged UTF-16 at byte %zu; save the file as UTF-8", all.size - left);
        ok = ok && rn_store_append(store, piece, sizeof piece - room, err);
        rn_store_done_with(utf16, from);
    }
    iconv_close(converter);
    return ok;
}

/* Makes the store hold UTF-8: all of the text, or at least `limit` bytes of it. */
static bool decode(RnTextFile *file, uint64_t limit, RnError *err) {
    file->was_gzipped = starts_with(file->store, "\x1f\x8b");
    bool ok = true;
    if (file->was_gzipped) {
        RnStore *unpacked = rn_store_new();
        ok = rn_store_append_gunzipped(unpacked, file->store, limit == UINT64_MAX ? limit : 4 * limit, err);
        replace_store(file, unpacked);
    }
    if (ok && (starts_with(file->store, "\xff\xfe") || starts_with(file->store, "\xfe\xff"))) {
        RnStore *converted = rn_store_new();
        ok = append_utf16(converted, file->store, limit, err);
        replace_store(file, converted);
    }
    return ok;
}

static bool open_text(RnTextFile *file, RnStore *taken, const char *name, uint64_t limit, RnError *err) {
    *file = (RnTextFile){.name = name, .store = taken};
    if (!taken)
        return false;
    if (!decode(file, limit, err) || !rn_store_map(file->store, &file->rest, err)) {
        rn_text_file_close(file);
        return rn_wrap(err, "%s", name);
    }
    file->base = file->rest.text;
    while (rn_span_starts(file->rest, "\ufeff"))
        file->rest = rn_span_from(file->rest, strlen("\ufeff"));
    /* A file with CR for its line ends may still have LF in a spreadsheet's cells. */
    const RnSpan head = {file->rest.text, RN_MIN(file->rest.size, PEEK_SIZE)};
    const char *cr = memchr(head.text, '\r', head.size), *lf = memchr(head.text, '\n', head.size);
    const bool cr_first = cr && (!lf || cr + 1 < lf) && rn_span_count(head, '\r') > 2 * rn_span_count(head, '\n');
    file->newline = cr_first ? '\r' : '\n';
    return true;
}

bool rn_text_file_open(RnTextFile *file, const char *path, RnError *err) {
    return open_text(file, rn_store_open(path, err), path, UINT64_MAX, err);
}

bool rn_text_file_open_store(RnTextFile *file, RnStore *taken, const char *name, RnError *err) {
    return open_text(file, taken, name, UINT64_MAX, err);
}

bool rn_text_file_open_bytes(RnTextFile *file, RnSpan bytes, const char *name, RnError *err) {
    *file = (RnTextFile){.store = rn_store_new()};
    if (rn_store_append(file->store, bytes.text, bytes.size, err))
        return rn_text_file_open_store(file, file->store, name, err);
    rn_text_file_close(file);
    return false;
}

bool rn_text_file_check_start(const char *path, RnError *err) {
    RnTextFile file;
    const bool ok = open_text(&file, rn_store_open(path, err), path, PEEK_SIZE + 4, err);
    rn_text_file_close(&file);
    return ok;
}

bool rn_text_file_peek(RnTextFile *file, const char *path) {
    RnError ignored;
    if (!open_text(file, rn_store_open(path, &ignored), path, PEEK_SIZE + 4, &ignored))
        return false;
    if (file->rest.size > PEEK_SIZE) {
        const char *last = memrchr(file->rest.text, file->newline, PEEK_SIZE);
        file->rest.size = last ? (size_t)(last - file->rest.text) : PEEK_SIZE;
    }
    size_t controls = 0;
    for (size_t i = 0; i < file->rest.size; i++)
        controls += (uint8_t)file->rest.text[i] < '\t';
    if (controls <= 1 + file->rest.size / 256) /* a stray one is a fault that the reader can point to */
        return true;
    rn_text_file_close(file);
    return false;
}

bool rn_text_file_line(RnTextFile *file, RnSpan *line) {
    if (file->rest.size == 0)
        return false;
    rn_store_done_with(file->store, file->rest.text);
    const char *end = memchr(file->rest.text, file->newline, file->rest.size);
    *line = (RnSpan){file->rest.text, end ? (size_t)(end - file->rest.text) : file->rest.size};
    file->rest = rn_span_from(file->rest, line->size + (end != NULL));
    while (line->size > 0 && line->text[line->size - 1] == '\r')
        line->size--;
    file->line++;
    return true;
}

bool rn_text_file_filled_line(RnTextFile *file, RnSpan *line) {
    while (rn_text_file_line(file, line)) {
        *line = rn_span_trim(*line);
        if (line->size > 0)
            return true;
    }
    return false;
}

typedef struct {
    RnTextFile *file;
    RnLiteralVisitor *visit;
    void *context;
} Walk;

static bool visit_and_release(void *context, const RnValue *key, const RnValue *item, size_t begin, size_t end,
                              RnError *err) {
    const Walk *walk = context;
    rn_store_done_with(walk->file->store, walk->file->rest.text + begin);
    walk->file->line = (key ? key : item)->line;
    return walk->visit(walk->context, key, item, begin, end, err);
}

bool rn_text_file_walk(RnTextFile *file, RnLiteralVisitor *visit, void *context, RnError *err) {
    Walk walk = {file, visit, context};
    return rn_literal_walk(file->rest.text, file->rest.size, file->name, visit_and_release, &walk, err);
}

bool rn_text_file_wrap(const RnTextFile *file, RnError *err) {
    return rn_wrap(err, "%s:%" PRId64, file->name, file->line);
}

void rn_text_file_close(RnTextFile *file) {
    replace_store(file, NULL);
    file->rest = rn_span("");
}
