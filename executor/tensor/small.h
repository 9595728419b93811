/* Small tensors live in blocks of one size, which a workspace keeps in a free list. The paths that take and return
 * them are inline, because they are most of what a scalar op costs. */
#ifndef TENON_EXECUTOR_TENSOR_SMALL_H
#define TENON_EXECUTOR_TENSOR_SMALL_H

#include "executor/tensor/tensor.h"

enum { TN_SMALL_BLOCK = 256, TN_MOST_SPARE_SMALL = 4096 };

static inline size_t tn_data_offset(int rank) {
  return tn_round_up(sizeof(tn_tensor) + (size_t)rank * sizeof(int64_t), 16);
}

/* Whether a tensor of a known shape is plain and fits a small block. */
static inline bool tn_is_small(const tn_tensor *spec) {
  return tn_dtype_in(spec->dtype, TN_PLAIN) && spec->count < TN_SMALL_BLOCK &&
         tn_data_offset(spec->shape.rank) + tn_tensor_bytes(spec) <= TN_SMALL_BLOCK;
}

static inline tn_tensor *tn_pop_small(tn_workspace *work) {
  tn_tensor *block = work->spare_small;
  work->spare_small = (tn_tensor *)block->owner;
  work->spare_small_count--;
  return block;
}

static inline void tn_push_small(tn_workspace *work, tn_tensor *block) {
  ASAN_POISON_MEMORY_REGION(block + 1, TN_SMALL_BLOCK - sizeof *block);
  block->owner = (tn_object *)work->spare_small;
  work->spare_small = block;
  work->spare_small_count++;
}

/* Makes the first `size` bytes of a block a tensor with no data yet, whose dimensions stand `dims_at` bytes in. */
static inline void tn_tensor_start(tn_tensor *tensor, size_t size, size_t dims_at, tn_dtype dtype, tn_shape shape,
                                   size_t count) {
  ASAN_UNPOISON_MEMORY_REGION(tensor, size);
  ASAN_POISON_MEMORY_REGION((char *)tensor + size, tensor->block_size - size);
  int64_t *dims = (int64_t *)((char *)tensor + dims_at);
  for (int i = 0; i < shape.rank; i++) dims[i] = shape.dims[i];
  atomic_init(&tensor->object.references, 1);
  atomic_init(&tensor->id, 0);
  tensor->data = NULL;
  tensor->count = count;
  tensor->shape = (tn_shape){shape.rank, dims};
  tensor->dtype = dtype;
  tensor->is_symbolic = tensor->is_sealed = tensor->is_pending = tensor->is_lent = false;
  tensor->owner = NULL;
}

/* As tn_tensor_new, for a spec that is small. */
static inline tn_tensor *tn_small_new(tn_scope *s, const tn_tensor *spec) {
  if (TN_UNLIKELY(!s->work->spare_small)) return tn_tensor_new(s, spec->dtype, spec->shape);
  tn_tensor *tensor = tn_pop_small(s->work);
  size_t data_at = tn_data_offset(spec->shape.rank);
  tn_tensor_start(tensor, data_at + tn_tensor_bytes(spec), sizeof *tensor, spec->dtype, spec->shape, spec->count);
  tensor->data = (char *)tensor + data_at;
  return tensor;
}

/* As tn_recycle, for a tensor that is not NULL. */
static inline void tn_small_recycle(tn_scope *s, tn_tensor *tensor) {
  if (TN_LIKELY(atomic_load_explicit(&tensor->object.references, memory_order_acquire) == 1 &&
                tensor->block_size == TN_SMALL_BLOCK && !tensor->owner && !tensor->is_sealed && tensor->data &&
                tensor->object.context == s->context && s->work->spare_small_count < TN_MOST_SPARE_SMALL))
    tn_push_small(s->work, tensor);
  else
    tn_recycle(s, tensor);
}

#endif
