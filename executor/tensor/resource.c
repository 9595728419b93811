#include "executor/tensor/resource.h"
#include "executor/base/sized.h"
#include <string.h>

typedef struct holder {
  tn_resource resource;
  const tn_resource_kind *kind;
  void *object;
} holder;

static void finish_holder(tn_object *object) {
  holder *h = (holder *)object;
  tn_release(h->resource.content);
  if (h->kind->destroy) h->kind->destroy(h->object);
}

static const tn_class holder_class = {.name = "resource", .finish = finish_holder};

static tn_status check_kind(tn_scope *s, const tn_resource_kind *kind) {
  if (!s || !kind) return tn_fail_null(s, "the kind of resource");
  if (kind->size >= TN_RELEASED_SIZE(tn_resource_kind) && kind->name) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "a kind of resource is made by TN_RESOURCE_KIND, with a name");
}

tn_tensor *tn_resource_make(tn_scope *s, const tn_resource_kind *kind, void *object, const tn_tensor *content) {
  if (!object) {
    tn_fail_null(s, "the resource's object");
    return NULL;
  }
  holder *h = check_kind(s, kind) ? NULL : tn_object_new(s, &holder_class, sizeof *h);
  if (!h) {
    if (kind && kind->destroy) kind->destroy(object);
    return NULL;
  }
  h->resource.content = tn_retain(content);
  h->kind = kind;
  h->object = object;
  tn_tensor *handle = tn_tensor_box(s, TN_RESOURCE, h);
  tn_release(h);
  return handle;
}

/* An entry of the context's list, in its op_memory. */
struct tn_shared_resource {
  struct tn_shared_resource *next;
  tn_tensor *resource; /* NULL until the entry is in the list */
  size_t name_length;
  char name[];
};

static void release_shared(void *entry) { tn_release(((struct tn_shared_resource *)entry)->resource); }

static const tn_resource_kind *kind_of(const tn_tensor *resource) {
  const holder *h = tn_tensor_unbox(resource, &holder_class);
  return h ? h->kind : NULL;
}

static tn_tensor *share_locked(tn_scope *s, tn_tensor *resource, tn_string name) {
  tn_context *context = s->context;
  struct tn_shared_resource *entry = context->shared_resources;
  for (; entry; entry = entry->next)
    if (kind_of(entry->resource) == kind_of(resource) && entry->name_length == name.length &&
        !memcmp(entry->name, name.bytes, name.length))
      return entry->resource;
  entry = tn_arena_zeroed(s, &context->op_memory, 1, sizeof *entry + name.length);
  if (!entry || tn_arena_defer(s, &context->op_memory, entry, release_shared)) return NULL;
  entry->name_length = name.length;
  memcpy(entry->name, name.bytes, name.length);
  entry->resource = tn_retain(resource);
  entry->next = context->shared_resources;
  context->shared_resources = entry;
  return resource;
}

tn_tensor *tn_resource_share(tn_scope *s, tn_tensor *resource, tn_string name) {
  if (!resource || !name.length) return resource;
  pthread_rwlock_wrlock(&s->context->registry_lock);
  tn_tensor *shared = tn_retain(share_locked(s, resource, name));
  pthread_rwlock_unlock(&s->context->registry_lock);
  tn_release(resource);
  return shared;
}

tn_tensor *tn_resource_new(tn_scope *s, const tn_resource_kind *kind, void *object, const char *shared_name) {
  tn_string name = {shared_name ? strlen(shared_name) : 0, shared_name};
  return tn_scope_keep(s, tn_resource_share(s, tn_resource_make(s, kind, object, NULL), name));
}

static const char *kind_name(const tn_tensor *resource) {
  if (kind_of(resource)) return kind_of(resource)->name;
  const tn_object *object = *(void *const *)resource->data;
  return object ? object->type->name : "none";
}

void *tn_resource_get(tn_scope *s, const tn_tensor *resource, const tn_resource_kind *kind) {
  const holder *h = tn_tensor_unbox(resource, &holder_class);
  if (h && h->kind == kind) return h->object;
  if (check_kind(s, kind)) return NULL;
  if (!resource)
    tn_fail_null(s, "the resource");
  else if (resource->dtype != TN_RESOURCE || !resource->data || resource->count != 1)
    tn_fail(s, TN_INVALID_ARGUMENT, "a resource of kind '%s' is needed, not %s%s%s", kind->name,
            tn_dtype_name(resource->dtype), TN_SHAPE_TEXT(resource->shape), resource->data ? "" : " with no value");
  else
    tn_fail(s, TN_INVALID_ARGUMENT, "a resource of kind '%s' is needed, not one of kind '%s'", kind->name,
            kind_name(resource));
  return NULL;
}
