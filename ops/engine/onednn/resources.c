/* What an executable owns. Like oneDNN itself, this allocates with malloc. */
#include "onednn.h"
#include <dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

struct resource {
  struct resource *next;
  void *object;
  tn_destructor destroy;
};

struct constant {
  struct constant *next;
  device *device;
  size_t users, bytes;
  void *block;
};

tn_status out_of_memory(tn_scope *s) { return tn_fail(s, TN_OUT_OF_MEMORY, "oneDNN's back end is out of memory"); }

tn_status check_dnnl(tn_scope *s, dnnl_status_t status) {
  if (status == dnnl_success) return TN_OK;
  if (status == dnnl_out_of_memory) return out_of_memory(s);
  return tn_fail(s, TN_UNSUPPORTED, "oneDNN answers '%s'", dnnl_status2str(status));
}

void *own(builder *b, void *object, tn_destructor destroy) {
  struct resource *resource = object ? malloc(sizeof *resource) : NULL;
  if (!resource) {
    if (object) destroy(object);
    out_of_memory(b->s);
    return NULL;
  }
  *resource = (struct resource){b->x->resources, object, destroy};
  b->x->resources = resource;
  return object;
}

void *own_zeroed(builder *b, size_t count, size_t size) { return own(b, calloc(count ? count : 1, size), free); }

void free_resources(executable *x) {
  for (struct resource *resource = x->resources, *next; resource; resource = next) {
    next = resource->next;
    resource->destroy(resource->object);
    free(resource);
  }
}

/* The spare line at the end is for kernels that load whole vectors. */
void *new_constant(builder *b, size_t bytes) {
  size_t rounded = (bytes / ALIGNMENT + 2) * ALIGNMENT;
  void *block = aligned_alloc(ALIGNMENT, rounded);
  if (!block) {
    out_of_memory(b->s);
    return NULL;
  }
  return memset(block, 0, rounded);
}

static void release_constant(void *user) {
  struct constant *constant = user;
  device *d = constant->device;
  pthread_mutex_lock(&d->lock);
  bool is_unused = --constant->users == 0;
  struct constant **link = &d->constants;
  while (is_unused && *link != constant) link = &(*link)->next;
  if (is_unused) *link = constant->next;
  pthread_mutex_unlock(&d->lock);
  if (!is_unused) return;
  free(constant->block);
  free(constant);
}

buffer *share_constant(builder *b, void *block, size_t bytes) {
  device *d = b->x->device;
  pthread_mutex_lock(&d->lock);
  struct constant *constant = d->constants;
  while (constant && (constant->bytes != bytes || memcmp(constant->block, block, bytes) != 0))
    constant = constant->next;
  if (!constant) {
    constant = malloc(sizeof *constant);
    if (constant) {
      *constant = (struct constant){d->constants, d, 0, bytes, block};
      d->constants = constant;
      block = NULL;
    }
  }
  if (constant) constant->users++;
  pthread_mutex_unlock(&d->lock);
  free(block);
  buffer *made = own(b, constant, release_constant) ? own_zeroed(b, 1, sizeof *made) : NULL;
  if (made) *made = (buffer){.place = IN_CONSTANT, .constant = constant->block, .bytes = bytes};
  return made;
}

buffer *copy_constant(builder *b, const void *data, size_t bytes) {
  void *block = new_constant(b, bytes);
  return block ? share_constant(b, memcpy(block, data, bytes), bytes) : NULL;
}
