#include "weights.h"

#include <errno.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// A safetensors file is the length of its header, the header in JSON, and the tensors' bytes.
typedef struct {
    tilec_device *device;
    const char *path;
    FILE *stream;
    json_t *header;
    int64_t start, size; // of the tensors' bytes
} File;

static void *read_bytes(const File *file, int64_t offset, size_t count) {
    void *bytes = allocate(count);
    if (fseeko(file->stream, offset, SEEK_SET) || fread(bytes, 1, count, file->stream) != count)
        fail("cannot read %zu bytes of %s", count, file->path);
    return bytes;
}

static File open_file(tilec_device *device, const char *path) {
    File file = {.device = device, .path = path, .stream = fopen(path, "rb")};
    struct stat status;
    if (!file.stream || fstat(fileno(file.stream), &status))
        fail("cannot open %s: %s", path, strerror(errno));
    int64_t length;
    if (fread(&length, sizeof length, 1, file.stream) == 1 && length > 0 &&
        length <= status.st_size - (int64_t)sizeof length) {
        char *text = read_bytes(&file, sizeof length, (size_t)length);
        file.header = json_loadb(text, (size_t)length, 0, NULL);
        free(text);
        file.start = (int64_t)sizeof length + length, file.size = status.st_size - file.start;
    }
    if (!json_is_object(file.header)) fail("%s is not a safetensors file", path);
    return file;
}

// Some checkpoints put "transformer." before each name.
static json_t *find_entry(const File *file, const char *name) {
    char longer[128];
    snprintf(longer, sizeof longer, "transformer.%s", name);
    json_t *entry = json_object_get(file->header, name);
    return entry ? entry : json_object_get(file->header, longer);
}

static Array read_tensor(const File *file, const char *name, Type type, bool transpose) {
    json_t *entry = find_entry(file, name);
    if (!entry) fail("%s has no tensor '%s'", file->path, name);
    const char *dtype;
    json_t *shape;
    json_int_t begin, end, rows, columns = 1;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                    &begin, &end) ||
        json_unpack(shape, json_array_size(shape) == 2 ? "[II!]" : "[I!]", &rows, &columns) ||
        strcmp(dtype, "F32") != 0)
        fail("'%s' in %s is not an F32 vector or matrix", name, file->path);
    if (begin < 0 || end < begin || end > file->size || rows < 1 || columns < 1 ||
        (double)rows * (double)columns * sizeof(float) != (double)(end - begin))
        fail("'%s' in %s is cut short, or has the wrong shape", name, file->path);

    Array array = json_array_size(shape) == 1 ? vector_new(file->device, type, rows)
                  : transpose                 ? matrix_new(file->device, type, columns, rows)
                                              : matrix_new(file->device, type, rows, columns);
    float *values = read_bytes(file, file->start + begin, (size_t)(end - begin));
    if (type == F32) {
        array_write(array, values);
    } else {
        _Float16 *halves = allocate(array_bytes(array));
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                halves[transpose ? j * rows + i : i * columns + j] =
                    (_Float16)values[i * columns + j];
        array_write(array, halves);
        free(halves);
    }
    free(values);
    return array;
}

// The file's matrices have a row for each input, but decoding wants one for each output.
static Linear read_linear(const File *file, const char *block, const char *part, Type weight_type,
                          Type bias_type) {
    char weight[64], bias[64];
    snprintf(weight, sizeof weight, "%s%s.weight", block, part);
    snprintf(bias, sizeof bias, "%s%s.bias", block, part);
    Linear map = {.weight = read_tensor(file, weight, weight_type, weight_type == F16)};
    map.bias = read_tensor(file, bias, bias_type, false);
    return map;
}

static Block read_block(const File *file, int number) {
    char block[16];
    snprintf(block, sizeof block, "h.%d.", number);
    return (Block){.attention_norm = read_linear(file, block, "ln_1", F32, F32),
                   .qkv = read_linear(file, block, "attn.c_attn", F16, F16),
                   .attention_out = read_linear(file, block, "attn.c_proj", F16, F32),
                   .mlp_norm = read_linear(file, block, "ln_2", F32, F32),
                   .mlp_in = read_linear(file, block, "mlp.c_fc", F16, F16),
                   .mlp_out = read_linear(file, block, "mlp.c_proj", F16, F32)};
}

// A file with no block at all is then refused for lacking the first.
static int count_blocks(const File *file) {
    for (int count = 1;; count++) {
        char name[32];
        snprintf(name, sizeof name, "h.%d.ln_1.weight", count);
        if (!find_entry(file, name)) return count;
    }
}

Weights weights_read(tilec_device *device, const char *path) {
    File file = open_file(device, path);
    Weights weights = {.words = read_tensor(&file, "wte.weight", F16, false),
                       .block_count = count_blocks(&file)};
    weights.positions = read_tensor(&file, "wpe.weight", F16, false);
    weights.blocks = allocate((size_t)weights.block_count * sizeof(Block));
    for (int i = 0; i < weights.block_count; i++) weights.blocks[i] = read_block(&file, i);
    weights.final_norm = read_linear(&file, "", "ln_f", F32, F32);
    json_decref(file.header);
    fclose(file.stream);
    return weights;
}

void weights_free(Weights *weights) {
    for (Block *block = weights->blocks; block < weights->blocks + weights->block_count; block++) {
        linear_free(block->attention_norm), linear_free(block->qkv),
            linear_free(block->attention_out);
        linear_free(block->mlp_norm), linear_free(block->mlp_in), linear_free(block->mlp_out);
    }
    free(weights->blocks);
    array_free(weights->words), array_free(weights->positions), linear_free(weights->final_norm);
}
