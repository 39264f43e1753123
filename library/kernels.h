// The kernels that the library carries, and those of them that a device has used.
#ifndef TILEC_LIBRARY_KERNELS_H
#define TILEC_LIBRARY_KERNELS_H

#include "runtime/tilec.h"

// Every file of the folders that library.mk names, by its path below library/.
extern const tilec_file library_bundle[];

typedef tilec_error *KernelOpener(tilec_device *device, const void *key, tilec_kernel **kernel);

// What `open` gave for a key with the same bytes, so a key must have no padding. Only the first
// call for each allocates. The device owns the kernel.
tilec_error *cached_kernel(tilec_device *device, KernelOpener *open, const void *key,
                           size_t key_bytes, tilec_kernel **kernel);

// The device's copy of a text, whose address can stand for it in a key. NULL stays NULL.
tilec_error *cached_text(tilec_device *device, const char *text, const char **kept);

// Its waves multiply in groups, and its tiles reach LDS past the registers.
bool has_groups(const tilec_device *device);
// With one workgroup on each at a time, until nearly the end.
bool keeps_units_busy(const tilec_device *device, double workgroups);

#endif
