#include "library/kernels.h"

#include "library/errors.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const tilec_file library_bundle[] = {
#include "library/bundle.inc"
    {0}};

typedef struct Entry {
    struct Entry *next;
    tilec_kernel *kernel;
    KernelOpener *open; // NULL for a text, which has no kernel
    size_t key_bytes;
    char key[];
} Entry;

// A device's state.
typedef _Atomic(Entry *) EntryList;

static void release_kernels(tilec_device *device, void *state) {
    (void)device;
    for (Entry *entry = atomic_load((EntryList *)state), *next; entry; entry = next) {
        next = entry->next;
        tilec_kernel_free(entry->kernel);
        free(entry);
    }
}

static const tilec_state_type entry_list_type = {sizeof(EntryList), release_kernels, NULL};

// There is no lock: two threads that miss at once add an entry each, which is harmless.
static tilec_error *cached_entry(tilec_device *device, KernelOpener *open, const void *key,
                                 size_t key_bytes, const Entry **found) {
    void *state;
    TRY(tilec_device_state(device, &entry_list_type, &state));
    EntryList *list = state;
    Entry *entry = atomic_load(list);
    while (entry && (entry->open != open || entry->key_bytes != key_bytes ||
                     memcmp(entry->key, key, key_bytes) != 0))
        entry = entry->next;
    if (!entry) {
        if (!(entry = malloc(sizeof *entry + key_bytes)))
            return tilec_error_create(TILEC_ERROR_SYSTEM, "out of memory");
        *entry = (Entry){.open = open, .key_bytes = key_bytes};
        memcpy(entry->key, key, key_bytes);
        tilec_error *error = open ? open(device, key, &entry->kernel) : NULL;
        if (error) {
            free(entry);
            return error;
        }
        while (!atomic_compare_exchange_weak(list, &entry->next, entry)) continue;
    }
    *found = entry;
    return NULL;
}

tilec_error *cached_kernel(tilec_device *device, KernelOpener *open, const void *key,
                           size_t key_bytes, tilec_kernel **kernel) {
    const Entry *entry;
    TRY(cached_entry(device, open, key, key_bytes, &entry));
    *kernel = entry->kernel;
    return NULL;
}

tilec_error *cached_text(tilec_device *device, const char *text, const char **kept) {
    const Entry *entry = NULL;
    if (text) TRY(cached_entry(device, NULL, text, strlen(text) + 1, &entry));
    *kept = entry ? entry->key : NULL;
    return NULL;
}

bool has_groups(const tilec_device *device) {
    return strcmp(tilec_device_target(device), "sm_90a") == 0;
}

bool keeps_units_busy(const tilec_device *device, double workgroups) {
    const double busy_share = 0.95;
    double rounds = workgroups / tilec_device_compute_units(device);
    return rounds > busy_share * ceil(rounds);
}
