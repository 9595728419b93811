/* The life of a tensor: its block, what it owns, and the workspace's spare blocks. */
#include "executor/tensor/small.h"
#include <inttypes.h>
#include <string.h>

enum { MOST_SPARE_BYTES = 64 << 20 };

static const tn_class bytes_class = {.name = "bytes"};

static void release_parts(tn_scope *s, tn_tensor *tensor) {
  if (!tensor->data) {
    tn_release(tn_spec_tail_of(tensor)->content);
  } else if (tensor->is_sealed && tensor->dtype != TN_STRING) {
    for (size_t i = 0; i < tensor->count; i++) tn_release(((void **)tensor->data)[i]);
  }
  if (s)
    tn_recycle(s, tensor->owner);
  else
    tn_release(tensor->owner);
}

static void finish_tensor(tn_object *object) {
  tn_tensor *tensor = (tn_tensor *)object;
  release_parts(NULL, tensor);
  ASAN_UNPOISON_MEMORY_REGION(tensor, tensor->block_size);
}

const tn_class tn_tensor_class = {.name = "tensor", .finish = finish_tensor, .is_value = true};

static tn_tensor *remove_spare_large(tn_workspace *work, size_t index) {
  tn_tensor *block = work->spare_large[index];
  memmove(&work->spare_large[index], &work->spare_large[index + 1],
          (--work->spare_large_count - index) * sizeof(tn_tensor *));
  work->spare_large_bytes -= block->block_size;
  return block;
}

static void free_block(const tn_context *context, tn_tensor *block) {
  ASAN_UNPOISON_MEMORY_REGION(block, block->block_size);
  tn_free(context, block);
}

static void keep_spare_large(tn_scope *s, tn_tensor *block) {
  tn_workspace *work = s->work;
  if (block->block_size <= TN_SMALL_BLOCK || block->block_size > MOST_SPARE_BYTES) {
    free_block(s->context, block);
    return;
  }
  while (work->spare_large_count == TN_SPARE_BLOCKS || work->spare_large_bytes + block->block_size > MOST_SPARE_BYTES)
    free_block(s->context, remove_spare_large(work, 0));
  ASAN_POISON_MEMORY_REGION(block + 1, block->block_size - sizeof *block);
  work->spare_large[work->spare_large_count++] = block;
  work->spare_large_bytes += block->block_size;
}

void tn_recycle(tn_scope *s, const void *object) {
  tn_tensor *tensor = (tn_tensor *)object;
  if (!tensor) return;
  if (TN_UNLIKELY(tensor->object.type != &tn_tensor_class || tensor->object.context != s->context)) {
    tn_release(tensor);
    return;
  }
  /* The only holder needs no locked instruction. */
  if (atomic_load_explicit(&tensor->object.references, memory_order_acquire) != 1 &&
      atomic_fetch_sub_explicit(&tensor->object.references, 1, memory_order_acq_rel) != 1)
    return;
  if (TN_UNLIKELY(tensor->owner || tensor->is_sealed || !tensor->data)) release_parts(s, tensor);
  if (TN_LIKELY(tensor->block_size == TN_SMALL_BLOCK && s->work->spare_small_count < TN_MOST_SPARE_SMALL))
    tn_push_small(s->work, tensor);
  else
    keep_spare_large(s, tensor);
}

void tn_free_spare_tensors(const tn_context *context, tn_workspace *work) {
  while (work->spare_small) free_block(context, tn_pop_small(work));
  while (work->spare_large_count) free_block(context, remove_spare_large(work, work->spare_large_count - 1));
}

static __attribute__((noinline)) tn_tensor *find_block(tn_scope *s, size_t size) {
  tn_workspace *work = s->work;
  size = size <= TN_SMALL_BLOCK ? TN_SMALL_BLOCK : tn_round_up(size, TN_ALIGNMENT);
  size_t best = TN_SPARE_BLOCKS, best_size = size + size / 4;
  for (size_t i = size > TN_SMALL_BLOCK ? work->spare_large_count : 0; i--;) {
    size_t offered = work->spare_large[i]->block_size;
    if (offered >= size && offered < best_size) {
      best = i;
      best_size = offered;
    }
  }
  if (best < TN_SPARE_BLOCKS) return remove_spare_large(work, best);
  tn_tensor *block = tn_reallocate(s->context, NULL, size);
  if (!block) {
    tn_fail_memory(s, size);
    return NULL;
  }
  block->object.type = &tn_tensor_class;
  block->object.context = s->context;
  block->block_size = size;
  return block;
}

static inline tn_tensor *start_tensor(tn_scope *s, size_t size, size_t dims_at, tn_dtype dtype, tn_shape shape,
                                      size_t count) {
  tn_tensor *tensor =
      TN_LIKELY(size <= TN_SMALL_BLOCK && s->work->spare_small) ? tn_pop_small(s->work) : find_block(s, size);
  if (tensor) tn_tensor_start(tensor, size, dims_at, dtype, shape, count);
  return tensor;
}

static __attribute__((cold, noinline)) tn_status refuse_shape(tn_scope *s, tn_dtype dtype, tn_shape shape,
                                                              bool may_be_partial) {
  if (!tn_dtype_in(dtype, TN_ALL_DTYPES))
    return tn_fail(s, TN_INVALID_ARGUMENT, "%d is not an element type", (int)dtype);
  if (shape.rank > s->context->options.max_rank)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "a rank of %d passes the limit of %d (max_rank)", shape.rank,
                   s->context->options.max_rank);
  if (shape.rank > 0 && !shape.dims) return tn_fail(s, TN_INVALID_ARGUMENT, "a shape's dimensions are NULL");
  int64_t least = may_be_partial ? TN_UNKNOWN : 0;
  bool is_negative = shape.rank < least;
  for (int i = 0; i < shape.rank; i++) is_negative |= shape.dims[i] < least;
  if (is_negative)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the shape %s has a negative%s dimension", TN_SHAPE_TEXT(shape),
                   may_be_partial ? "" : " or unknown");
  return tn_fail(s, TN_LIMIT_EXCEEDED, "a %s tensor of shape %s passes the limit of %zu bytes (max_bytes)",
                 tn_dtype_name(dtype), TN_SHAPE_TEXT(shape), s->context->options.max_bytes);
}

/* Whether a type and shape are sound. The count is 0 if the shape is partial. */
static inline bool count_elements(const tn_scope *s, tn_dtype dtype, tn_shape shape, bool may_be_partial,
                                  size_t *count) {
  int64_t least = may_be_partial ? TN_UNKNOWN : 0, product = 1;
  if (!tn_dtype_in(dtype, TN_ALL_DTYPES) || shape.rank < least || shape.rank > s->context->options.max_rank ||
      (shape.rank > 0 && !shape.dims))
    return false;
  bool is_empty = shape.rank < 0;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < least) return false;
    if (shape.dims[i] <= 0)
      is_empty = true;
    else if (!tn_size_multiply(product, shape.dims[i], &product))
      return false;
  }
  *count = is_empty ? 0 : (size_t)product;
  return true;
}

static size_t dims_size(tn_shape shape) { return (size_t)TN_MAX(shape.rank, 0) * sizeof(int64_t); }

tn_tensor *tn_tensor_new(tn_scope *s, tn_dtype dtype, tn_shape shape) {
  size_t count, bytes;
  if (TN_UNLIKELY(!count_elements(s, dtype, shape, false, &count) ||
                  !tn_size_multiply(count, tn_dtype_sizes[dtype], &bytes) || bytes > s->context->options.max_bytes)) {
    refuse_shape(s, dtype, shape, false);
    return NULL;
  }
  size_t data_at = tn_data_offset(shape.rank);
  size_t slack = data_at + bytes <= TN_SMALL_BLOCK ? 0 : TN_ALIGNMENT - 1;
  tn_tensor *tensor = start_tensor(s, data_at + slack + bytes, sizeof *tensor, dtype, shape, count);
  if (!tensor) return NULL;
  char *data = (char *)tensor + data_at;
  tensor->data = data += -(uintptr_t)data & slack;
  ASAN_POISON_MEMORY_REGION(data + bytes, (size_t)((char *)tensor + tensor->block_size - (data + bytes)));
  if (TN_UNLIKELY(!tn_dtype_in(dtype, TN_PLAIN))) memset(data, 0, bytes);
  return tensor;
}

static tn_status seal_strings(tn_scope *s, tn_tensor *tensor) {
  tn_string *strings = tensor->data;
  size_t total = sizeof(tn_object) + tensor->count;
  for (size_t i = 0; i < tensor->count; i++) {
    if (strings[i].length && !strings[i].bytes)
      return tn_fail(s, TN_INVALID_ARGUMENT, "string %zu has a length of %zu but no bytes", i, strings[i].length);
    if (!tn_size_add(total, strings[i].length, &total)) total = SIZE_MAX;
  }
  if (!(tensor->owner = tn_object_new(s, &bytes_class, total))) return tn_failure(s);
  char *at = (char *)(tensor->owner + 1);
  for (size_t i = 0; i < tensor->count; at += strings[i++].length + 1) {
    if (strings[i].length) memcpy(at, strings[i].bytes, strings[i].length);
    strings[i].bytes = at;
  }
  return TN_OK;
}

tn_status tn_tensor_seal(tn_scope *s, tn_tensor *tensor) {
  if (tn_dtype_in(tensor->dtype, TN_PLAIN) || tensor->is_sealed || tensor->owner || !tensor->data) return TN_OK;
  if (tensor->dtype == TN_STRING)
    TN_TRY(seal_strings(s, tensor));
  else
    for (size_t i = 0; i < tensor->count; i++) tn_retain(((void **)tensor->data)[i]);
  tensor->is_sealed = true;
  return TN_OK;
}

tn_tensor *tn_tensor_over(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data, const void *owner) {
  size_t count, bytes;
  if (!count_elements(s, dtype, shape, false, &count) || !tn_size_multiply(count, tn_dtype_sizes[dtype], &bytes) ||
      bytes > s->context->options.max_bytes) {
    refuse_shape(s, dtype, shape, false);
    return NULL;
  }
  tn_tensor *tensor = start_tensor(s, sizeof *tensor + dims_size(shape), sizeof *tensor, dtype, shape, count);
  if (!tensor) return NULL;
  tensor->data = data ? (void *)data : tensor;
  tensor->owner = tn_retain(owner);
  return tensor;
}

tn_tensor *tn_tensor_view(tn_scope *s, const tn_tensor *tensor, size_t first, tn_shape shape) {
  /* A view of a view holds the data's own owner, so that chains stay short. */
  const void *owner = tensor->owner && !tensor->is_sealed ? (const void *)tensor->owner : tensor;
  const char *data = (const char *)tensor->data + TN_MIN(first, tensor->count) * tn_dtype_sizes[tensor->dtype];
  tn_tensor *view = tn_tensor_over(s, tensor->dtype, shape, data, owner);
  if (view) view->is_lent = tensor->is_lent;
  if (!view || (first <= tensor->count && view->count <= tensor->count - first)) return view;
  tn_recycle(s, view);
  tn_fail(s, TN_INVALID_ARGUMENT, "a tensor of shape %s cannot fill the shape %s", TN_SHAPE_TEXT(tensor->shape),
          TN_SHAPE_TEXT(shape));
  return NULL;
}

tn_tensor *tn_tensor_duplicate(tn_scope *s, const tn_tensor *tensor) {
  tn_tensor *copy = tn_tensor_new(s, tensor->dtype, tensor->shape);
  if (copy) memcpy(copy->data, tensor->data, tn_tensor_bytes(tensor));
  return copy;
}

tn_status tn_tensor_detach(tn_scope *s, tn_tensor **tensor) {
  tn_tensor *copy = tn_tensor_duplicate(s, *tensor);
  if (!copy) return tn_failure(s);
  tn_recycle(s, *tensor);
  *tensor = copy;
  return TN_OK;
}

tn_tensor *tn_tensor_keep(tn_scope *s, const tn_tensor *tensor) {
  if (!s || !tensor) {
    tn_fail_null(s, "the tensor");
    return NULL;
  }
  return tensor->is_lent || !tensor->block_size ? tn_tensor_duplicate(s, tensor) : tn_retain(tensor);
}

tn_tensor *tn_tensor_box(tn_scope *s, tn_dtype dtype, const void *object) {
  tn_tensor *tensor = tn_tensor_new(s, dtype, TN_SCALAR);
  if (!tensor) return NULL;
  *(void **)tensor->data = tn_retain(object);
  tensor->is_sealed = true;
  return tensor;
}

static void *boxed_object(const tn_tensor *tensor) {
  bool is_box = tensor && tensor->data && tensor->count == 1 && tn_dtype_in(tensor->dtype, TN_OPAQUES);
  return is_box ? *(void **)tensor->data : NULL;
}

void *tn_tensor_unbox(const tn_tensor *tensor, const tn_class *type) {
  return tn_object_as(boxed_object(tensor), type);
}

const tn_tensor *tn_tensor_content(const tn_tensor *tensor) {
  if (!tensor->data) return tn_spec_tail_of(tensor)->content;
  const tn_resource *resource = tensor->dtype == TN_RESOURCE ? boxed_object(tensor) : NULL;
  return resource ? resource->content : NULL;
}

tn_tensor *tn_spec_new(tn_scope *s, tn_dtype dtype, tn_shape shape, const char *name, const tn_tensor *content) {
  size_t count, dims_at = sizeof(tn_tensor) + sizeof(tn_spec_tail), name_size = name && *name ? strlen(name) + 1 : 0;
  if (!count_elements(s, dtype, shape, true, &count)) {
    refuse_shape(s, dtype, shape, true);
    return NULL;
  }
  size_t name_at = dims_at + dims_size(shape);
  tn_tensor *spec = start_tensor(s, name_at + name_size, dims_at, dtype, shape, count);
  if (!spec) return NULL;
  *tn_spec_tail_of(spec) = (tn_spec_tail){
      .name = name_size ? memcpy((char *)spec + name_at, name, name_size) : "",
      .content = tn_retain(content),
  };
  return spec;
}

tn_tensor *tn_spec_like(tn_scope *s, const tn_tensor *like, tn_shape shape) {
  return tn_spec_new(s, like->dtype, shape, NULL, tn_tensor_content(like));
}

tn_status tn_fail_not_concrete(tn_scope *s, const tn_tensor *tensor, size_t position) {
  if (!tensor->is_symbolic)
    return tn_fail(s, TN_INVALID_ARGUMENT, "input %zu is a spec (%s%s), which has no value", position,
                   tn_dtype_name(tensor->dtype), TN_SHAPE_TEXT(tensor->shape));
  return tn_fail(
      s, TN_FAILED_PRECONDITION,
      "input %zu is the symbolic tensor '%s' of graph '%s', used outside its trace; return it from that body, "
      "or pass it as an argument",
      position, tn_tensor_name(tensor), tensor->owner->type->graph_name(tensor->owner));
}
