#include "executor/tensor/mapping.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE = 1 << 20, HUGE_PAGE = 2 << 20, MOST_REPEATS = 64 };

static void finish_mapping(tn_object *object) {
  const tn_mapping *mapping = (tn_mapping *)object;
  if (mapping->bytes) munmap((void *)mapping->bytes, mapping->length);
}

const tn_class tn_mapping_class = {.name = "mapped file", .finish = finish_mapping};

/* Stores NULL if the system refuses. */
static tn_status map(tn_scope *s, const char *path, int descriptor, size_t length, tn_mapping **made) {
  tn_mapping *mapping = *made = tn_object_new(s, &tn_mapping_class, sizeof *mapping + strlen(path) + 1);
  if (!mapping) return tn_failure(s);
  memcpy(mapping->path, path, strlen(path));
  mapping->length = length;
  void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (bytes != MAP_FAILED) {
    mapping->bytes = bytes;
  } else {
    tn_release(mapping);
    *made = NULL;
  }
  return TN_OK;
}

tn_status tn_mapping_open(tn_scope *s, const char *path, int descriptor, const struct stat *facts, tn_mapping **made) {
  char real[PATH_MAX]; /* the process may change its folder */
  TN_TRY(map(s, realpath(path, real) ? real : path, descriptor, (size_t)facts->st_size, made));
  if (*made) (*made)->facts = *facts;
  return TN_OK;
}

bool tn_mapping_keeps(const tn_mapping *mapping, const void *bytes, size_t length) {
  return mapping && mapping->length >= TN_LEAST_KEPT_FILE && length >= TN_LEAST_MAPPED_TENSOR &&
         (uintptr_t)bytes - (uintptr_t)mapping->bytes < mapping->length;
}

tn_status tn_mapping_verify(tn_scope *s, const tn_mapping *mapping) {
  const struct stat *then = &mapping->facts;
  struct stat now;
  if (!*mapping->path || stat(mapping->path, &now) != 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
    return TN_OK;
  if (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
      now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
    return TN_OK;
  return tn_fail(s, TN_DATA_LOSS,
                 "'%s' has been written to since the model was loaded from it; load the model again, and replace "
                 "such a file by renaming a new one",
                 mapping->path);
}

void tn_mapping_give_back(const tn_mapping *mapping, const void *begin, const void *end) {
  /* Reading a page also maps those around it. */
  size_t first = (size_t)((const uint8_t *)begin - mapping->bytes) / HUGE_PAGE * HUGE_PAGE;
  size_t last = TN_MIN(tn_round_up((size_t)((const uint8_t *)end - mapping->bytes), HUGE_PAGE), mapping->length);
  madvise((void *)(mapping->bytes + first), last - first, MADV_DONTNEED); /* if it fails, they only stay resident */
}

/* Fills a file with copies of an element, and maps it again and again over the rest of the mapping. */
static bool repeat(const tn_mapping *mapping, int descriptor, size_t piece, const void *element, size_t size) {
  char copies[16 << 10];
  for (size_t at = 0; at < sizeof copies; at += size) memcpy(copies + at, element, size);
  for (size_t at = 0; at < piece; at += sizeof copies)
    if (write(descriptor, copies, sizeof copies) != sizeof copies) return false;
  for (size_t at = piece; at < mapping->length; at += piece)
    if (mmap((void *)(mapping->bytes + at), TN_MIN(piece, mapping->length - at), PROT_READ, MAP_PRIVATE | MAP_FIXED,
             descriptor, 0) == MAP_FAILED)
      return false;
  return true;
}

tn_status tn_tensor_repeating(tn_scope *s, tn_dtype dtype, tn_shape shape, size_t count, const void *element,
                              tn_tensor **made) {
  *made = NULL;
  size_t size = tn_dtype_sizes[dtype];
  if (count < TN_LEAST_KEPT_FILE / size || count > s->context->options.max_bytes / size) return TN_OK;
  int descriptor = memfd_create("tenon constant", MFD_CLOEXEC);
  if (descriptor < 0) return TN_OK;
  tn_mapping *mapping;
  tn_status status = map(s, "", descriptor, count * size, &mapping);
  if (mapping && repeat(mapping, descriptor, tn_round_up(count * size / MOST_REPEATS, PIECE / 4), element, size)) {
    *made = tn_tensor_over(s, dtype, shape, mapping->bytes, mapping);
    if (!*made) status = tn_failure(s);
  }
  tn_release(mapping);
  close(descriptor);
  return status;
}

tn_status tn_mapped_verify(tn_scope *s, const tn_tensor *tensor) {
  return tn_mapping_of(tensor) ? tn_mapping_verify(s, tn_mapping_of(tensor)) : TN_OK;
}

void tn_mapped_give_back(const tn_tensor *tensor) {
  if (tn_mapping_of(tensor))
    tn_mapping_give_back(tn_mapping_of(tensor), tensor->data, (const char *)tensor->data + tn_tensor_bytes(tensor));
}

tn_tensor *tn_mapped_copy(tn_scope *s, const tn_tensor *tensor) {
  tn_tensor *copy = tn_mapped_verify(s, tensor) ? NULL : tn_tensor_new_lasting(s, tensor->dtype, tensor->shape);
  if (!copy) return NULL;
  for (size_t at = 0, bytes = tn_tensor_bytes(tensor); at < bytes; at += 4 * PIECE) {
    const char *from = (const char *)tensor->data + at;
    size_t length = TN_MIN(bytes - at, (size_t)4 * PIECE);
    memcpy((char *)copy->data + at, from, length);
    tn_mapping_give_back(tn_mapping_of(tensor), from, from + length);
  }
  if (tensor->object.context == s->context) atomic_init(&copy->id, atomic_load(&tensor->id));
  return copy;
}

/* Taking the pages one fault at a time costs more than filling them. Both calls are advice, and may fail. */
tn_tensor *tn_tensor_new_lasting(tn_scope *s, tn_dtype dtype, tn_shape shape) {
  tn_tensor *tensor = tn_tensor_new(s, dtype, shape);
  if (!tensor || tn_tensor_bytes(tensor) < PIECE / 8) return tensor;
  size_t page = (size_t)sysconf(_SC_PAGESIZE), skip = -(uintptr_t)tensor->data & (page - 1);
  size_t length = (tn_tensor_bytes(tensor) - skip) / page * page;
  if (length >= HUGE_PAGE) madvise((char *)tensor->data + skip, length, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
  madvise((char *)tensor->data + skip, length, MADV_POPULATE_WRITE);
#endif
  return tensor;
}
