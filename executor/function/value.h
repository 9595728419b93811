/* Values as the library sees them. Whatever is made here is owned by the caller, not by the scope. Nests are no deeper
 * than the context's max_nesting, so walking one may recurse. */
#ifndef TENON_EXECUTOR_FUNCTION_VALUE_H
#define TENON_EXECUTOR_FUNCTION_VALUE_H

#include "executor/tensor/tensor.h"
#include <tenon/value.h>

/* One of the user's objects. Types retain the cell, which does not keep the object alive; only pins do. */
typedef struct tn_cell {
  tn_object object;
  const tn_object_def *identity;
  tn_object_def def;
  void *user;
  tn_destructor destroy;
  atomic_uint pins;
} tn_cell;

/* Every value that is not a tensor. */
typedef struct tn_nest {
  tn_object object;
  tn_value_kind kind; /* TN_NO_VALUE in a trace's result stands for the object at place `as.integer` in the arguments */
  int depth;
  bool has_objects, has_resources;
  uint64_t hash; /* that of its trace type, unless it has objects */
  size_t size;   /* the values in it, itself included */
  size_t tensor_count;
  union {
    int64_t integer; /* also the bits of `real` */
    double real;
    const char *text;
    tn_cell *cell;
    size_t varying; /* of a composite */
  } as;
  const struct tn_nest *name; /* of a record or composite: a string */
  const struct tn_nest *keys; /* of those or a dict: a tuple */
  size_t count;
  const tn_value *items;
} tn_nest;

extern const tn_class tn_nest_class;

static inline bool tn_value_is_tensor(tn_value value) { return ((const tn_object *)value)->type == &tn_tensor_class; }
static inline bool tn_kind_is_plain(tn_value_kind kind) { return kind >= TN_VALUE_NONE && kind <= TN_VALUE_STRING; }
static inline bool tn_kind_has_items(tn_value_kind kind) {
  return kind >= TN_VALUE_TUPLE && kind <= TN_VALUE_COMPOSITE;
}
static inline bool tn_tensor_is_spec(const tn_tensor *tensor) { return !tensor->data && !tensor->is_symbolic; }

/* A nest of any kind with no items, and `extra` bytes after it. */
tn_nest *tn_nest_new(tn_scope *s, tn_value_kind kind, size_t extra);
tn_nest *tn_nest_string(tn_scope *s, const char *text);

/* A tuple of strings, which must be distinct; `what` they are goes into an error. */
tn_nest *tn_nest_names(tn_scope *s, tn_names names, const char *what);

/* Checks the items of a nest that borrows them, as one on the stack does, and works out the rest of its fields. */
tn_status tn_nest_summarize(tn_scope *s, tn_nest *nest);

/* A nest with the kind, name, keys and count of `like`, and items of its own. */
tn_nest *tn_nest_like(tn_scope *s, const tn_nest *like, const tn_value *items);

/* The same, for items that `make` returns, one after the other; it passes on its reference, or fails with NULL. */
typedef tn_value (*tn_item_maker)(tn_scope *s, size_t index, void *user);
tn_nest *tn_nest_generate(tn_scope *s, const tn_nest *like, tn_item_maker make, void *user);

/* A total order of keys; 0 exactly for those that are equal. NULL equals NULL. */
int tn_key_compare(const tn_nest *a, const tn_nest *b);

/* Keeps an object alive until it is unpinned, unless it is dead already. */
bool tn_cell_pin(tn_cell *cell);
void tn_cell_unpin(tn_cell *cell);

/* A tensor's shape, without its length if that is no part of its type. */
tn_shape tn_typed_shape(const tn_tensor *tensor, bool varies, int64_t dims[TN_MAX_RANK]);

/* The spec of what a resource holds, or NULL. That of an iterator is a variant that in turn holds the element's spec,
 * which tells an iterator from a variable even where it is symbolic. */
static inline const tn_tensor *tn_typed_content(const tn_tensor *tensor, bool is_content) {
  if (is_content) return tn_spec_tail_of(tensor)->content;
  return tensor->dtype == TN_RESOURCE ? tn_tensor_content(tensor) : NULL;
}

/* The hashes of a tensor's type, and of a nest's before those of its items are mixed in. */
static inline uint64_t tn_tensor_type_hash(tn_dtype dtype, tn_shape shape) {
  uint64_t hash = (uint64_t)dtype << 8 | (uint8_t)shape.rank;
  for (int i = 0; i < shape.rank; i++) hash = tn_hash_mix(hash, (uint64_t)shape.dims[i] << 16);
  return hash;
}
static inline uint64_t tn_label_hash(tn_value_kind kind, const tn_nest *name, const tn_nest *keys) {
  return tn_hash_mix(kind + (name ? name->hash : 0), keys ? keys->hash : 0);
}

/* Where a value stands in a nest, as a chain on the stack. */
typedef struct tn_path {
  const struct tn_path *parent;
  const tn_nest *keys; /* of the nest, or NULL */
  size_t index;
} tn_path;

/* Writes a path as "batch.images.0"; and a key or plain value as "'a'" or "(1, 2.5)". */
void tn_path_write(tn_text *text, const tn_path *path);
void tn_key_write(tn_text *text, const tn_nest *key);

/* Puts "argument 'PATH': " in front of the scope's message, unless `path` is NULL, and returns its code. */
tn_status tn_fail_at(tn_scope *s, const tn_path *path);

/* "a tuple", "a tensor" and so on. */
const char *tn_kind_phrase(tn_value_kind kind);

/* The tensors of a nest in order, in the workspace's temporary arena. With aliases merged, each resource is there once.
 */
typedef struct tn_leaves {
  tn_tensor **items;
  size_t count;
  uint32_t *aliases; /* for each place that holds a resource, its index in `items` */
  size_t alias_count;
} tn_leaves;

tn_status tn_leaves_gather(tn_scope *s, const tn_nest *nest, bool merges_aliases, tn_leaves *leaves);

/* A copy of `value` with what `replace` returns for each tensor and object; it passes on its reference, or fails with
 * NULL. `path` is that of `value`, and may be NULL. */
typedef tn_value (*tn_leaf_mapper)(tn_scope *s, tn_value leaf, const tn_path *path, void *user);
tn_value tn_value_map(tn_scope *s, tn_value value, const tn_path *path, tn_leaf_mapper replace, void *user);

/* Calls `visit` for each tensor and object, until it returns true; says whether it did. */
typedef bool (*tn_leaf_visitor)(tn_value leaf, const tn_path *path, void *user);
bool tn_value_search(tn_value value, const tn_path *path, tn_leaf_visitor visit, void *user);

#endif
