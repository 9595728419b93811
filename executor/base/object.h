/* The head of every counted object. */
#ifndef TENON_EXECUTOR_BASE_OBJECT_H
#define TENON_EXECUTOR_BASE_OBJECT_H

#include <stdatomic.h>
#include <tenon/base.h>

typedef struct tn_object tn_object;

typedef struct tn_class {
  const char *name;
  void (*finish)(tn_object *object); /* releases what the object holds, but not its own block; may be NULL */
  bool is_value;                     /* dropped by tn_scope_reset */
  const char *(*graph_name)(const tn_object *object); /* set for graphs alone, which tensors and attrs may point to */
} tn_class;

struct tn_object {
  const tn_class *type;
  tn_context *context;
  atomic_uint references;
};

/* A public handle that is not counted starts with one of these, which is NULL where an object has its class. So
 * tn_retain and tn_release can leave it alone. */
typedef const tn_class *tn_uncounted;

/* A zeroed object of `size` bytes with one reference, which the caller owns. */
void *tn_object_new(tn_scope *s, const tn_class *type, size_t size);

/* tn_release as a tn_destructor. */
void tn_release_object(void *object);

/* `object` if it is of that class, else NULL. */
static inline void *tn_object_as(const void *object, const tn_class *type) {
  return object && ((const tn_object *)object)->type == type ? (void *)object : NULL;
}

#endif
