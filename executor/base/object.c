#include "executor/base/scope.h"

void *tn_object_new(tn_scope *s, const tn_class *type, size_t size) {
  tn_object *object = tn_allocate_zeroed(s, 1, size);
  if (!object) return NULL;
  object->type = type;
  object->context = s->context;
  atomic_init(&object->references, 1);
  return object;
}

void *tn_retain(const void *object) {
  tn_object *counted = (tn_object *)object;
  if (counted && counted->type) atomic_fetch_add_explicit(&counted->references, 1, memory_order_relaxed);
  return counted;
}

void tn_release(const void *counted) {
  tn_object *object = (tn_object *)counted;
  if (!object || !object->type || atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) != 1) return;
  if (object->type->finish) object->type->finish(object);
  tn_free(object->context, object);
}

void tn_release_object(void *object) { tn_release(object); }
