#include "bindings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define VARIABLE "TENON_BINDINGS"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over all below */
static tn_context *own_context;
static const binding *from_python, *from_file; /* the newest first */

static bool add(const binding **list, int64_t key, const char *name, tn_context *context, const tn_host *host) {
  size_t size = strlen(name) + 1;
  binding *added = malloc(sizeof *added + size);
  if (!added) return false;
  *added = (binding){*list, context, tn_retain(host), key};
  memcpy(added->name, name, size);
  *list = added;
  return true;
}

bool tenon_op_bind(int64_t key, const char *name, tn_context *context, const tn_host *host) {
  pthread_mutex_lock(&lock);
  bool is_added = add(&from_python, key, name, context, host);
  pthread_mutex_unlock(&lock);
  return is_added;
}

tn_scope *op_scope_new(void) {
  pthread_mutex_lock(&lock);
  if (!own_context) own_context = tn_context_new(NULL);
  pthread_mutex_unlock(&lock);
  return tn_scope_new(own_context);
}

static const binding *named(const binding *list, const char *name) {
  while (list && (list->key || strcmp(list->name, name) != 0)) list = list->older;
  return list;
}

/* One function may be bound under several prototypes. */
static const binding *fitting(tn_scope *s, const binding *list, const char *name, const char *prototype) {
  for (list = named(list, name); list; list = named(list->older, name))
    if (tn_host_match_prototype(s, list->host, prototype) == TN_OK) return list;
  return NULL;
}

typedef struct reading {
  const char *name;
  const binding *list;
} reading;

/* The other lines may be for other models, whose libraries this machine lacks. */
static tn_status open_if_wanted(tn_scope *s, const char *target, const char *library, const char *prototype,
                                void *user) {
  reading *r = user;
  if (strcmp(target, r->name) != 0) return TN_OK;
  const tn_host *host = tn_host_open(s, library, prototype);
  if (!host) return tn_error_code(s);
  return add(&r->list, 0, target, tn_scope_context(s), host) ? TN_OK : tn_fail(s, TN_OUT_OF_MEMORY, "out of memory");
}

/* All of a name's lines are taken, or none. */
static tn_status read_file(tn_scope *s, const char *path, const char *name) {
  reading r = {name, from_file};
  tn_status status = tn_bindings_load(s, path, open_if_wanted, &r);
  if (status == TN_OK) from_file = r.list;
  while (r.list != from_file) {
    binding *dropped = (binding *)r.list;
    r.list = dropped->older;
    tn_release(dropped->host);
    free(dropped);
  }
  return status;
}

static const binding *find(tn_scope *s, int64_t key, const char *name, const char *prototype) {
  for (const binding *own = from_python; key && own; own = own->older)
    if (own->key == key) return own;
  if (named(from_python, name)) return fitting(s, from_python, name, prototype);
  const char *path = secure_getenv(VARIABLE);
  bool has_file = path && *path;
  if (has_file && !named(from_file, name) && read_file(s, path, name) != TN_OK) {
    tn_fail(s, tn_error_code(s), VARIABLE ": %s", tn_error_message(s));
    return NULL;
  }
  if (named(from_file, name)) return fitting(s, from_file, name, prototype);
  tn_fail(s, TN_NOT_FOUND,
          "the name is not bound; call tenon.tensorflow.bind(host), or put the line '%s=LIBRARY:%s' in the file "
          "that " VARIABLE " names (%s)",
          name, prototype, has_file ? path : "it is not set");
  return NULL;
}

const binding *binding_find(tn_scope *s, int64_t key, const char *name, const char *prototype) {
  pthread_mutex_lock(&lock);
  const binding *found = find(s, key, name, prototype);
  pthread_mutex_unlock(&lock);
  return found;
}
