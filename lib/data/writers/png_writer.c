/* A picture: a strip for each sequence and key, with time to the right and the first feature at the bottom. */
#include <math.h>
#include <string.h>

#include "data/writers/sink.h"

#ifdef RN_HAVE_PNG
#include <png.h>
#endif

enum { MAX_PIXELS = 1 << 26, MAX_SIDE = 1000000, GAP = 2, WAVE_HEIGHT = 65, WAVE_COLUMNS_A_SECOND = 200 };
enum { MAP_SIDE = 256, MAX_ZOOM = 16 };
enum { BACKGROUND, LOWEST, HIGHEST = 255, COLORS };

typedef struct {
    size_t width, height;
    uint8_t *pixels;
} Strip;

typedef struct {
    RnSink sink;
    RN_LIST(const RnKey *) keys;
    RN_LIST(Strip) strips;
    size_t width, height;
    RnArena pixels, scratch;
} PngWriter;

#ifdef RN_HAVE_PNG

/* From dark blue to yellow, ever brighter, so that the picture also reads in grey. */
static void make_palette(uint8_t palette[COLORS][3]) {
    static const float stops[][3] = {{10, 5, 50}, {110, 30, 120}, {215, 75, 70}, {250, 170, 30}, {250, 250, 170}};
    const size_t spans = RN_COUNT(stops) - 1;
    memset(palette[BACKGROUND], 255, 3);
    for (size_t color = LOWEST; color <= HIGHEST; color++) {
        const float place = (float)((color - LOWEST) * spans) / (HIGHEST - LOWEST);
        const size_t stop = RN_MIN((size_t)place, spans - 1);
        for (size_t channel = 0; channel < 3; channel++) {
            const float from = stops[stop][channel], to = stops[stop + 1][channel];
            palette[color][channel] = (uint8_t)lrintf(from + (to - from) * (place - (float)stop));
        }
    }
}

static bool encode(const Strip *picture, RnBuffer *out, RnError *err) {
    uint8_t palette[COLORS][3];
    make_palette(palette);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture->width,
                       .height = (png_uint_32)picture->height,
                       .format = PNG_FORMAT_RGB_COLORMAP,
                       .colormap_entries = COLORS};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    if (!rn_buffer_reserve(out, size, err))
        return false;
    if (!png_image_write_to_memory(&image, out->data, &size, 0, picture->pixels, 0, palette))
        return rn_fail(err, "cannot make the picture: %s", image.message);
    out->size = size;
    return true;
}

#else

static bool encode(const Strip *picture, RnBuffer *out, RnError *err) {
    (void)picture;
    (void)out;
    return rn_fail_not_built(err, "PNG pictures", "libpng-dev");
}

#endif

static bool can_draw(const RnKey *key) {
    return key && !key->is_text && !key->sparse && key->ndim > 0;
}

static bool open_png(void *self, const char *path, const RnSchema *schema, RnError *err) {
    PngWriter *writer = self;
    const RnKey *data = rn_schema_find(schema, "data");
    for (const RnKey *key = schema->keys.items; key < schema->keys.items + schema->keys.count; key++)
        if (can_draw(data) ? key == data : can_draw(key))
            RN_PUSH(&writer->keys, key);
    if (writer->keys.count == 0)
        return rn_fail(err, "no key holds features or samples to draw");
    return rn_sink_open(&writer->sink, path, err);
}

static Strip *add_strip(PngWriter *writer, size_t width, size_t height, RnError *err) {
    writer->width = RN_MAX(writer->width, RN_MAX(width, 1));
    writer->height += height + (writer->strips.count > 0 ? GAP : 0);
    if (writer->width > MAX_SIDE || writer->height > MAX_SIDE || writer->width * writer->height > MAX_PIXELS) {
        rn_fail(err,
                "the picture would have %zu by %zu pixels, expected at most %d, and %d a side; take fewer sequences",
                writer->width, writer->height, MAX_PIXELS, MAX_SIDE);
        return NULL;
    }
    RN_PUSH(&writer->strips, (Strip){width, height, rn_arena_alloc(&writer->pixels, width * height + 1, 1)});
    return &writer->strips.items[writer->strips.count - 1];
}

typedef struct {
    double low, high;
} Range;

/* Infinities, such as the logarithm of 0, would leave no shades for the rest. */
static Range range_of(const float *values, size_t count) {
    Range range = {INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            range = (Range){fmin(range.low, values[i]), fmax(range.high, values[i])};
    return range;
}

/* From 0 to `top`. */
static size_t level(Range range, double value, size_t top) {
    const double share = range.high > range.low ? (value - range.low) / (range.high - range.low) : 0.5;
    return (size_t)lrint(fmin(fmax(share, 0), 1) * (double)top);
}

static void draw_features(Strip *strip, const float *values) {
    const Range range = range_of(values, strip->width * strip->height);
    for (size_t x = 0; x < strip->width; x++)
        for (size_t feature = 0; feature < strip->height; feature++)
            strip->pixels[(strip->height - 1 - feature) * strip->width + x] =
                (uint8_t)(LOWEST + level(range, values[x * strip->height + feature], HIGHEST - LOWEST));
}

/* Each column reaches from the lowest to the highest of its `step` values. */
static void draw_wave(Strip *strip, const float *values, size_t count, size_t step) {
    const Range range = range_of(values, count);
    memset(strip->pixels, LOWEST, strip->width * strip->height);
    for (size_t x = 0; x < strip->width; x++) {
        const Range column = range_of(values + x * step, RN_MIN(step, count - x * step));
        for (size_t y = level(range, column.low, strip->height - 1); y <= level(range, column.high, strip->height - 1);
             y++)
            strip->pixels[(strip->height - 1 - y) * strip->width + x] = HIGHEST;
    }
}

/* [rows, columns, heads], as attention weights are: a map for each head, enlarged if it is small. */
static bool add_maps(PngWriter *writer, const RnArray *array, RnError *err) {
    const size_t rows = (size_t)array->shape[0], columns = (size_t)array->shape[1];
    const size_t count = (size_t)rn_array_count(array), heads = count > 0 ? count / (rows * columns) : 0;
    const size_t zoom = RN_MIN(RN_MAX(MAP_SIDE / RN_MAX(RN_MAX(rows, columns), 1), 1), MAX_ZOOM);
    const float *values = array->data;
    const Range range = range_of(values, count);
    for (size_t head = 0; head < heads; head++) {
        Strip *strip = add_strip(writer, columns * zoom, rows * zoom, err);
        if (!strip)
            return false;
        for (size_t y = 0; y < strip->height; y++) {
            for (size_t x = 0; x < strip->width; x++) {
                const float value = values[((rows - 1 - y / zoom) * columns + x / zoom) * heads + head];
                strip->pixels[y * strip->width + x] = (uint8_t)(LOWEST + level(range, value, HIGHEST - LOWEST));
            }
        }
    }
    return heads > 0 || add_strip(writer, 0, 1, err);
}

static bool add_key(PngWriter *writer, const RnKey *key, const RnRecord *record, RnError *err) {
    if (!rn_key_check(key, record, err))
        return false;
    RnArray array = *rn_record_array(record, key->name);
    rn_arena_reset(&writer->scratch);
    if (!rn_array_cast(&array, RN_F32, &writer->scratch, err))
        return false;
    if (key->ndim > 1 && key->shape[1] == RN_DYNAMIC)
        return add_maps(writer, &array, err);
    const size_t frames = (size_t)array.shape[0], features = rn_array_row_bytes(&array) / sizeof(float);
    const bool is_wave = key->sampling_rate > 0 || features <= 1;
    const size_t step = (size_t)RN_MAX(key->sampling_rate / WAVE_COLUMNS_A_SECOND, 1);
    Strip *strip =
        add_strip(writer, features > 0 ? (frames + step - 1) / step : 0, is_wave ? WAVE_HEIGHT : features, err);
    if (!strip)
        return false;
    if (is_wave)
        draw_wave(strip, array.data, frames * features, step * features);
    else
        draw_features(strip, array.data);
    return true;
}

static bool add(void *self, const RnRecord *record, RnError *err) {
    PngWriter *writer = self;
    for (size_t i = 0; i < writer->keys.count; i++)
        if (!add_key(writer, writer->keys.items[i], record, err))
            return false;
    return true;
}

static bool commit(void *self, RnError *err) {
    PngWriter *writer = self;
    if (writer->strips.count == 0)
        return rn_fail(err, "there are no sequences to draw");
    const Strip picture = {writer->width, writer->height,
                           rn_arena_alloc(&writer->scratch, writer->width, writer->height)};
    size_t top = 0;
    for (size_t i = 0; i < writer->strips.count; i++) {
        const Strip *strip = &writer->strips.items[i];
        for (size_t y = 0; y < strip->height; y++)
            memcpy(picture.pixels + (top + y) * picture.width, strip->pixels + y * strip->width, strip->width);
        top += strip->height + GAP;
    }
    return encode(&picture, &writer->sink.bytes, err) && rn_sink_commit(self, err);
}

static void close_png(void *self) {
    PngWriter *writer = self;
    free(writer->keys.items);
    free(writer->strips.items);
    rn_arena_free(&writer->pixels);
    rn_arena_free(&writer->scratch);
    rn_sink_close(self);
}

const RnWriterType rn_writer_png = {
    .name = "png",
    .help = "A picture of \"data\", or else of all keys with features. Each sequence is a strip with a scale of its "
            "own. Samples are drawn as a wave.",
    RN_EXTENSIONS(".png"),
    .size = sizeof(PngWriter),
    .open = open_png,
    .add = add,
    .commit = commit,
    .close = close_png,
};
