/* Large constants that lie in a mapped file. They take no memory until they are read, and none again once their pages
 * are given back. But they may be misaligned, and someone may write to the file. So they are only folded, packed, saved
 * or copied, after tn_mapped_verify; a plan that runs never reads one. */
#ifndef TENON_EXECUTOR_TENSOR_MAPPING_H
#define TENON_EXECUTOR_TENSOR_MAPPING_H

#include "executor/tensor/tensor.h"
#include <sys/stat.h>

/* What is smaller, of a file and of a tensor in it, is simply copied. */
enum { TN_LEAST_KEPT_FILE = 4 << 20, TN_LEAST_MAPPED_TENSOR = 16 << 10 };

typedef struct tn_mapping {
  tn_object object;
  const uint8_t *bytes;
  size_t length;
  struct stat facts; /* of the file when it was mapped */
  char path[];       /* empty if nobody else can reach it */
} tn_mapping;

extern const tn_class tn_mapping_class;

/* Stores a mapping of all of an open file, which the caller owns; or NULL if that kind of file cannot be mapped. */
tn_status tn_mapping_open(tn_scope *s, const char *path, int descriptor, const struct stat *facts, tn_mapping **made);

/* Whether a tensor of these bytes should stay where they are. `mapping` may be NULL. */
bool tn_mapping_keeps(const tn_mapping *mapping, const void *bytes, size_t length);

/* Fails if the file has been written to or cut. One that was removed, or replaced by renaming, is still whole. */
tn_status tn_mapping_verify(tn_scope *s, const tn_mapping *mapping);

/* Has the pages of a range stop counting as resident. They stay readable. */
void tn_mapping_give_back(const tn_mapping *mapping, const void *begin, const void *end);

/* Stores a large plain tensor whose elements are all one value, and which takes the memory of only a few of them; or
 * NULL if it is not large, or the system cannot do that. */
tn_status tn_tensor_repeating(tn_scope *s, tn_dtype dtype, tn_shape shape, size_t count, const void *element,
                              tn_tensor **made);

static inline const tn_mapping *tn_mapping_of(const tn_tensor *tensor) {
  return tn_object_as(tensor->owner, &tn_mapping_class);
}

/* As tn_mapping_verify and tn_mapping_give_back, for any tensor. */
tn_status tn_mapped_verify(tn_scope *s, const tn_tensor *tensor);
void tn_mapped_give_back(const tn_tensor *tensor);

/* The same value, id and all, in memory of its own, which the caller owns; or NULL. */
tn_tensor *tn_mapped_copy(tn_scope *s, const tn_tensor *tensor);

/* As tn_tensor_new, for a large constant that is about to be written and will last. */
tn_tensor *tn_tensor_new_lasting(tn_scope *s, tn_dtype dtype, tn_shape shape);

#endif
