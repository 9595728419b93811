/* Tensors as the library sees them. Whatever is made here is owned by the caller, not by the scope. */
#ifndef TENON_EXECUTOR_TENSOR_TENSOR_H
#define TENON_EXECUTOR_TENSOR_TENSOR_H

#include "executor/base/scope.h"
#include <tenon/graph.h>

struct tn_tensor {
  tn_object object;
  void *data; /* NULL unless concrete; for the opaque types, pointers to counted objects */
  size_t count;
  tn_shape shape;
  tn_dtype dtype;
  bool is_symbolic;
  bool is_sealed;  /* owns the strings or objects that its elements point to */
  bool is_pending; /* an output that its kernel has yet to fill */
  bool is_lent;    /* over memory that its program may refill once the call returns; see tn_tensor_keep */
  _Atomic uint64_t id;
  /* A view: what keeps the data alive. A sealed string tensor: its bytes. A symbolic tensor: its graph. */
  tn_object *owner;
  size_t block_size; /* 0 for a place in a frame, which is not counted */
  /* The dimensions follow, then the data; or, without data, a tn_spec_tail and the dimensions. */
};

typedef struct tn_spec_tail {
  const char *name;
  tn_tensor *content; /* of a resource: a spec of what it holds, or NULL */
  tn_edge edge;       /* of a symbolic tensor */
} tn_spec_tail;

static inline tn_spec_tail *tn_spec_tail_of(const tn_tensor *spec) { return (tn_spec_tail *)(spec + 1); }

/* The head of every object that travels in a TN_RESOURCE tensor. */
typedef struct tn_resource {
  tn_object object;
  tn_tensor *content; /* a spec of what it holds or yields, with the resource's name; may be NULL */
} tn_resource;

extern const tn_class tn_tensor_class;

#define TN_DTYPE_LIMIT 24
#define TN_DTYPE_BIT(dtype) (UINT32_C(1) << (dtype))
enum {
  TN_FLOATS = 1 << TN_FLOAT16 | 1 << TN_BFLOAT16 | 1 << TN_FLOAT32 | 1 << TN_FLOAT64,
  TN_COMPLEXES = 1 << TN_COMPLEX64 | 1 << TN_COMPLEX128,
  TN_SIGNED = 1 << TN_INT8 | 1 << TN_INT16 | 1 << TN_INT32 | 1 << TN_INT64,
  TN_UNSIGNED = 1 << TN_UINT8 | 1 << TN_UINT16 | 1 << TN_UINT32 | 1 << TN_UINT64,
  TN_INTEGERS = TN_SIGNED | TN_UNSIGNED,
  TN_REALS = TN_INTEGERS | TN_FLOATS,
  TN_NUMBERS = TN_REALS | TN_COMPLEXES,
  TN_OPAQUES = 1 << TN_RESOURCE | 1 << TN_VARIANT,
  TN_PLAIN = TN_NUMBERS | 1 << TN_BOOL, /* elements that are nothing but their bytes */
  TN_ALL_DTYPES = TN_PLAIN | TN_OPAQUES | 1 << TN_STRING
};

static inline bool tn_dtype_in(tn_dtype dtype, uint32_t set) {
  return (unsigned)dtype < TN_DTYPE_LIMIT && (set >> dtype & 1);
}

extern const uint8_t tn_dtype_sizes[TN_DTYPE_LIMIT];

static inline size_t tn_tensor_bytes(const tn_tensor *tensor) { return tensor->count * tn_dtype_sizes[tensor->dtype]; }

/* Whether every shape that fits `special` fits `general`. */
bool tn_shape_covers(tn_shape general, tn_shape special);

/* Only what two shapes agree on. `dims` receives the dimensions. */
tn_shape tn_shape_relax(tn_shape a, tn_shape b, int64_t dims[TN_MAX_RANK]);

/* Uninitialised if the type is plain. Otherwise zeroed, and its elements borrow until it is sealed. The product of the
 * non-zero dimensions of any tensor or spec fits an int64_t. */
tn_tensor *tn_tensor_new(tn_scope *s, tn_dtype dtype, tn_shape shape);

/* Makes a new tensor own the strings or objects that its elements point to. Does nothing to any other. */
tn_status tn_tensor_seal(tn_scope *s, tn_tensor *tensor);

/* A tensor over `data`, which `owner`, a counted object that it retains, keeps alive and unchanged. */
tn_tensor *tn_tensor_over(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data, const void *owner);

/* The elements of a sealed or plain tensor from number `first` on, under another shape that they can fill. */
tn_tensor *tn_tensor_view(tn_scope *s, const tn_tensor *tensor, size_t first, tn_shape shape);

/* A copy of a concrete tensor that is yet to be sealed. */
tn_tensor *tn_tensor_duplicate(tn_scope *s, const tn_tensor *tensor);

/* Whether the elements may be written over by whoever has `holders` references: there is no other, and no view. */
static inline bool tn_tensor_is_private(const tn_tensor *tensor, unsigned holders) {
  return tensor->block_size && !tensor->owner && !tensor->is_lent && tn_dtype_in(tensor->dtype, TN_PLAIN) &&
         atomic_load_explicit(&tensor->object.references, memory_order_acquire) == holders;
}

/* Says that the elements may have changed, so that callbacks take the tensor for a new value. */
static inline void tn_tensor_renew(tn_tensor *tensor) { atomic_store_explicit(&tensor->id, 0, memory_order_relaxed); }

static inline void tn_renew_lent(tn_list tensors) {
  for (size_t i = 0; i < tensors.count; i++)
    if (tensors.items[i]->is_lent) tn_tensor_renew(tensors.items[i]);
}

/* A scalar of an opaque type, which retains `object`; and that object, if it is of class `type`, else NULL. */
tn_tensor *tn_tensor_box(tn_scope *s, tn_dtype dtype, const void *object);
void *tn_tensor_unbox(const tn_tensor *tensor, const tn_class *type);

/* `name` and `content` may be NULL. */
tn_tensor *tn_spec_new(tn_scope *s, tn_dtype dtype, tn_shape shape, const char *name, const tn_tensor *content);

/* An unnamed spec with the type and content of `like`. */
tn_tensor *tn_spec_like(tn_scope *s, const tn_tensor *like, tn_shape shape);

/* A spec of what a resource holds, concrete or not; or NULL. */
const tn_tensor *tn_tensor_content(const tn_tensor *tensor);

/* As tn_tensor_integer, with no call for the usual types of indices. */
static inline int64_t tn_index_at(const tn_tensor *indices, size_t at) {
  if (indices->dtype == TN_INT32) return ((const int32_t *)indices->data)[at];
  if (indices->dtype == TN_INT64) return ((const int64_t *)indices->data)[at];
  return tn_tensor_integer(indices, at);
}

/* Whether two concrete tensors have the same type, shape and bits. */
bool tn_tensor_identical(const tn_tensor *a, const tn_tensor *b);

/* Fails, saying why input `position`, a spec or a symbolic tensor, has no value here. */
tn_status tn_fail_not_concrete(tn_scope *s, const tn_tensor *tensor, size_t position);

/* Frees the blocks that a workspace has kept. */
void tn_free_spare_tensors(const tn_context *context, tn_workspace *work);

/* As tn_release, for an object of any class, but keeps a tensor's block for the workspace's next one. */
void tn_recycle(tn_scope *s, const void *object);

/* Ends a child scope, and drops what it holds. */
void tn_scope_leave(tn_scope *child);

/* Replaces a tensor that the caller owns by a copy. On failure it stays. */
tn_status tn_tensor_detach(tn_scope *s, tn_tensor **tensor);

/* Hands the caller's results to the scope, none over lent memory. On failure they are released, and set to NULL. */
static inline tn_status tn_scope_adopt_all(tn_scope *s, size_t count, tn_tensor **tensors) {
  tn_status status = TN_MAKE_ROOM(s, &s->values, count);
  for (size_t i = 0; i < count; i++)
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes a caller's tn_fail for one that may give TN_OK
    if (TN_UNLIKELY(tensors[i]->is_lent) && !status) status = tn_tensor_detach(s, &tensors[i]);
  for (size_t i = 0; i < count; i++) {
    if (TN_LIKELY(!status)) {
      s->values.items[s->values.count++] = &tensors[i]->object;
    } else {
      tn_recycle(s, tensors[i]);
      tensors[i] = NULL;
    }
  }
  return status;
}

#endif
