#include "gguf.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum {
    VALUE_U32 = 4,
    VALUE_I32,
    VALUE_F32,
    VALUE_TEXT = 8,
    VALUE_ARRAY,
    VALUE_U64,
    VALUE_I64,
    VALUE_F64
};
static const size_t value_bytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

enum { TENSOR_F32 = 0, USUAL_ALIGNMENT = 32, DEEPEST_ARRAY = 8 };
static const struct {
    uint32_t type;
    tilec_format format;
    int length, bytes; // of a block
} matrix_types[] = {{1, TILEC_FORMAT_DENSE, 1, 2},        {2, TILEC_FORMAT_Q4_0, 32, 18},
                    {6, TILEC_FORMAT_Q5_0, 32, 22},       {8, TILEC_FORMAT_Q8_0, 32, 34},
                    {12, TILEC_FORMAT_Q4_K, 256, 144},    {13, TILEC_FORMAT_Q5_K, 256, 176},
                    {14, TILEC_FORMAT_Q6_K, 256, 210},    {20, TILEC_FORMAT_IQ4_NL, 32, 18},
                    {39, TILEC_FORMAT_MXFP4_GGUF, 32, 17}};

typedef struct {
    const char *start;
    size_t length;
} Text;

typedef struct {
    Text key, text;
    double number; // NaN unless it is one of 32 or 64 bits
} Value;

typedef struct {
    Text name;
    uint32_t type;
    uint64_t columns, rows, offset;
    bool was_read;
} Entry;

struct Gguf {
    const char *path;
    char *bytes;
    size_t size, at; // after the header, `at` is where the tensors start
    Value *values;
    Entry *entries;
    uint64_t value_count, entry_count;
};

// ---- The header

static const char *take(Gguf *file, uint64_t bytes) {
    if (bytes > file->size - file->at) fail("%s is cut short", file->path);
    file->at += bytes;
    return file->bytes + file->at - bytes;
}

// Little-endian, as the host is.
static uint64_t take_integer(Gguf *file, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, take(file, bytes), bytes);
    return number;
}

static Text take_text(Gguf *file) {
    uint64_t length = take_integer(file, 8);
    return (Text){take(file, length), length};
}

static double as_number(uint64_t type, uint64_t bits) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } value = {bits};
    switch (type) {
    case VALUE_U32:
    case VALUE_U64: return (double)bits;
    case VALUE_I32: return (int32_t)bits;
    case VALUE_I64: return (double)(int64_t)bits;
    case VALUE_F32: return value.f32;
    case VALUE_F64: return value.f64;
    default: return NAN;
    }
}

// Arrays are skipped.
static Value take_value(Gguf *file, uint64_t type, int depth) {
    if (type >= COUNT(value_bytes) || depth > DEEPEST_ARRAY)
        fail("%s has a value of an unknown type", file->path);
    if (type == VALUE_TEXT) return (Value){.text = take_text(file), .number = NAN};
    if (type != VALUE_ARRAY)
        return (Value){.number = as_number(type, take_integer(file, value_bytes[type]))};
    uint64_t item_type = take_integer(file, 4);
    for (uint64_t left = take_integer(file, 8); left; left--)
        take_value(file, item_type, depth + 1);
    return (Value){.number = NAN};
}

static Entry take_entry(Gguf *file) {
    Entry entry = {.name = take_text(file), .rows = 1};
    uint64_t rank = take_integer(file, 4);
    if (rank < 1 || rank > 2)
        fail("'%.*s' in %s is no vector or matrix", (int)entry.name.length, entry.name.start,
             file->path);
    entry.columns = take_integer(file, 8);
    if (rank == 2) entry.rows = take_integer(file, 8);
    entry.type = (uint32_t)take_integer(file, 4);
    entry.offset = take_integer(file, 8);
    return entry;
}

static void read_header(Gguf *file) {
    if (file->size < 4 || memcmp(take(file, 4), "GGUF", 4) != 0)
        fail("%s is not a GGUF file", file->path);
    unsigned version = (unsigned)take_integer(file, 4);
    if (version != 2 && version != 3)
        fail("%s is of GGUF's version %u, not 2 or 3", file->path, version);
    file->entry_count = take_integer(file, 8), file->value_count = take_integer(file, 8);
    if (file->entry_count > file->size || file->value_count > file->size)
        fail("%s is cut short", file->path);
    file->values = allocate(file->value_count * sizeof(Value));
    file->entries = allocate(file->entry_count * sizeof(Entry));
    for (uint64_t i = 0; i < file->value_count; i++) {
        Text key = take_text(file);
        file->values[i] = take_value(file, take_integer(file, 4), 0);
        file->values[i].key = key;
    }
    for (uint64_t i = 0; i < file->entry_count; i++) file->entries[i] = take_entry(file);
    double alignment = gguf_number(file, "general.alignment", USUAL_ALIGNMENT);
    if (alignment < 8 || alignment > UINT32_MAX || fmod(alignment, 8) != 0)
        fail("'general.alignment' in %s is no multiple of 8", file->path);
    if (file->entry_count)
        take(file, ((size_t)alignment - file->at % (size_t)alignment) % (size_t)alignment);
}

Gguf *gguf_open(const char *path) {
    Gguf *file = allocate(sizeof *file);
    file->path = path;
    struct stat status;
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status))
        fail("cannot open %s: %s", path, strerror(errno));
    file->size = (size_t)status.st_size;
    if (file->size) file->bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (file->bytes == MAP_FAILED) fail("cannot read %s: %s", path, strerror(errno));
    close(descriptor);
    read_header(file);
    return file;
}

void gguf_close(Gguf *file) {
    for (const Entry *entry = file->entries; entry < file->entries + file->entry_count; entry++)
        if (!entry->was_read)
            fail("%s has the tensor '%.*s', which this program does not support", file->path,
                 (int)entry->name.length, entry->name.start);
    munmap(file->bytes, file->size);
    free(file->values), free(file->entries), free(file);
}

// ---- Values

static bool text_is(Text text, const char *other) {
    return text.start && text.length == strlen(other) &&
           memcmp(text.start, other, text.length) == 0;
}

static const Value *find_value(const Gguf *file, const char *key) {
    for (uint64_t i = 0; i < file->value_count; i++)
        if (text_is(file->values[i].key, key)) return &file->values[i];
    return NULL;
}

double gguf_number(const Gguf *file, const char *key, double otherwise) {
    const Value *value = find_value(file, key);
    double number = value ? value->number : otherwise;
    if (isnan(number)) fail("%s has no number '%s'", file->path, key);
    return number;
}

bool gguf_text_is(const Gguf *file, const char *key, const char *text) {
    const Value *value = find_value(file, key);
    return value && text_is(value->text, text);
}

// ---- Tensors

static Entry *find_entry(const Gguf *file, const char *name) {
    for (uint64_t i = 0; i < file->entry_count; i++)
        if (text_is(file->entries[i].name, name)) return &file->entries[i];
    return NULL;
}

int64_t gguf_rows(const Gguf *file, const char *name) {
    const Entry *entry = find_entry(file, name);
    if (entry && entry->rows > INT32_MAX) fail("'%s' in %s has too many rows", name, file->path);
    return entry ? (int64_t)entry->rows : 0;
}

static const Entry *use_entry(Gguf *file, const char *name, int64_t rows, int64_t columns) {
    Entry *entry = find_entry(file, name);
    if (!entry) fail("%s has no tensor '%s'", file->path, name);
    if (entry->rows != (uint64_t)rows || entry->columns != (uint64_t)columns)
        fail("'%s' in %s is not %ld by %ld", name, file->path, (long)rows, (long)columns);
    entry->was_read = true;
    return entry;
}

static const void *bytes_of(const Gguf *file, const char *name, const Entry *entry,
                            uint64_t row_bytes) {
    size_t room = file->size - file->at;
    if (entry->offset > room || entry->rows > (room - entry->offset) / row_bytes)
        fail("'%s' in %s is cut short", name, file->path);
    if (entry->offset % sizeof(float)) fail("'%s' in %s is not aligned", name, file->path);
    return file->bytes + file->at + entry->offset;
}

const float *gguf_vector(Gguf *file, const char *name, int64_t size) {
    const Entry *entry = use_entry(file, name, 1, size);
    if (entry->type != TENSOR_F32) fail("'%s' in %s is not F32", name, file->path);
    return bytes_of(file, name, entry, (uint64_t)size * sizeof(float));
}

Linear gguf_matrix(Gguf *file, tilec_device *device, const char *name, int64_t rows,
                   int64_t columns) {
    const Entry *entry = use_entry(file, name, rows, columns);
    size_t i = 0;
    while (i < COUNT(matrix_types) && matrix_types[i].type != entry->type) i++;
    if (i == COUNT(matrix_types))
        fail("'%s' in %s has GGUF's type %u, but only F16, Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K, "
             "IQ4_NL and MXFP4 are supported",
             name, file->path, entry->type);
    if (columns % matrix_types[i].length)
        fail("'%s' in %s has rows that end within a block", name, file->path);
    int64_t row_bytes = columns / matrix_types[i].length * matrix_types[i].bytes;
    const void *bytes = bytes_of(file, name, entry, (uint64_t)row_bytes);
    Linear map = {.format = matrix_types[i].format};
    map.weight = map.format == TILEC_FORMAT_DENSE ? matrix_new(device, F16, rows, columns)
                                                  : matrix_new(device, U8, rows, row_bytes);
    array_write(map.weight, bytes);
    return map;
}

int gguf_block_bytes(tilec_format format) {
    size_t i = 0;
    while (matrix_types[i].format != format) i++;
    return matrix_types[i].bytes;
}
