#include "frontend/source.h"

#include "frontend/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPLACEMENT = 0xFFFD, BYTE_ORDER_MARK = 0xFEFF };
// UTF-16 takes twice the bytes of the text that the limit counts.
enum { MAX_FILE_BYTES = 2 * MAX_SOURCE_BYTES + 2 };

typedef enum { UTF8, UTF16_LITTLE, UTF16_BIG, UTF32 } Encoding;

int utf8_decode(const char *text, size_t length, unsigned *code_point) {
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80) return 1;
    int count = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8 || (size_t)count > length) return 0;
    unsigned code = bytes[0] & (0x7FU >> count);
    for (int i = 1; i < count; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    if (code < smallest[count] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return 0;
    *code_point = code;
    return count;
}

static int utf16_decode(const unsigned char *bytes, size_t length, bool big, unsigned *code_point) {
    if (length < 2) return 0;
    unsigned first = (unsigned)bytes[!big] << 8 | bytes[big];
    unsigned second = length < 4 ? 0 : (unsigned)bytes[2 + !big] << 8 | bytes[2 + big];
    if (first >> 10 == 0x36 && second >> 10 == 0x37) {
        *code_point = 0x10000 + ((first & 0x3FF) << 10 | (second & 0x3FF));
        return 4;
    }
    *code_point = first >> 11 == 0x1B ? REPLACEMENT : first;
    return 2;
}

static void append_utf8(Text *text, unsigned code) {
    int count = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    char bytes[4];
    for (int i = count - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(count == 1 ? code : 0xF00U >> count | code);
    text_append(text, bytes, (size_t)count);
}

// Without a byte-order mark, the zero half of a first ASCII character gives UTF-16 away.
static Encoding guess_encoding(const unsigned char *bytes, size_t length) {
    if (length >= 4 && (!memcmp(bytes, "\xFF\xFE\0\0", 4) || !memcmp(bytes, "\0\0\xFE\xFF", 4)))
        return UTF32;
    if (length < 2) return UTF8;
    if ((bytes[0] == 0xFF && bytes[1] == 0xFE) || (bytes[0] && !bytes[1])) return UTF16_LITTLE;
    if ((bytes[0] == 0xFE && bytes[1] == 0xFF) || (!bytes[0] && bytes[1])) return UTF16_BIG;
    return UTF8;
}

static const Source *refuse(Diagnostics *diags, Span where, const char *path, const char *reason) {
    diag_error(diags, where, "cannot read '%s': %s", path, reason);
    return NULL;
}

const Source *source_decode(Arena *arena, Diagnostics *diags, Span where, const char *path,
                            const char *bytes, size_t length) {
    const char *too_large = "it is over the limit of 1 MiB of source";
    if (length > MAX_FILE_BYTES) return refuse(diags, where, path, too_large);
    const unsigned char *raw = (const unsigned char *)bytes;
    Encoding encoding = guess_encoding(raw, length);
    if (encoding == UTF32) return refuse(diags, where, path, "it is UTF-32; save it as UTF-8");

    Text text = {.arena = arena};
    unsigned previous = 0;
    for (size_t at = 0; at < length;) {
        unsigned code = 0;
        int used = encoding == UTF8
                       ? utf8_decode(bytes + at, length - at, &code)
                       : utf16_decode(raw + at, length - at, encoding == UTF16_BIG, &code);
        // A legacy code page is harmless in a comment, and the scanner refuses it elsewhere.
        if (!used) code = REPLACEMENT;
        if (!code) return refuse(diags, where, path, "it holds NUL bytes, so it is not text");
        if (code != BYTE_ORDER_MARK && !(code == '\n' && previous == '\r'))
            append_utf8(&text, code == '\r' ? '\n' : code);
        previous = code;
        at += used ? (size_t)used : 1;
    }
    if (text.length > MAX_SOURCE_BYTES) return refuse(diags, where, path, too_large);
    Source *source = NEW(arena, Source);
    *source = (Source){arena_printf(arena, "%s", path), text_string(&text), text.length};
    return source;
}

// Returns 0 or an errno value. Nothing is allocated while the file is open.
static int read_into(const char *path, char *bytes, size_t capacity, size_t *length) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return errno;
    int fault = 0;
    while (*length < capacity && !fault) {
        ssize_t got = read(file, bytes + *length, capacity - *length);
        if (got == 0) break;
        if (got > 0)
            *length += (size_t)got;
        else if (errno != EINTR)
            fault = errno;
    }
    close(file);
    return fault;
}

const Source *source_read(Arena *arena, Diagnostics *diags, Span where, const char *path) {
    struct stat status;
    size_t capacity = MAX_FILE_BYTES + 1, length = 0;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size < MAX_FILE_BYTES)
        capacity = (size_t)status.st_size + 1;
    char *bytes = arena_alloc(arena, capacity);
    int fault = read_into(path, bytes, capacity, &length);
    char reason[128];
    if (fault) return refuse(diags, where, path, strerror_r(fault, reason, sizeof reason));
    return source_decode(arena, diags, where, path, bytes, length);
}
