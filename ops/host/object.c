/* Objects: pointers that one function makes and others take, as resources. */
#include "executor/tensor/resource.h"
#include "ops/host/call.h"
#include <dlfcn.h>
#include <string.h>

typedef struct tn_host_object {
  const tn_host *maker; /* retained: the object may use its closures and callbacks */
  const tn_param *made_as;
  pthread_mutex_t lock;          /* over what follows; held during each call */
  void *pointer;                 /* NULL once it is released */
  TN_VECTOR(const void *) needs; /* retained: objects that it was made from, and hosts whose callbacks it may keep */
} tn_host_object;

static tn_code release_of(const tn_host_object *object) {
  return object->maker->helpers[object->made_as->index].release;
}

TN_CALLS_BY_ABI static void destroy_object(void *user) {
  tn_host_object *object = user;
  const tn_host *maker = object->maker;
  if (object->pointer) ((tn_destructor)release_of(object))(object->pointer);
  pthread_mutex_destroy(&object->lock);
  for (size_t i = 0; i < object->needs.count; i++) tn_release(object->needs.items[i]);
  tn_free(maker->object.context, object->needs.items);
  tn_free(maker->object.context, object);
  tn_release(maker);
}

static const tn_resource_kind object_kind = TN_RESOURCE_KIND("host object", destroy_object);

static tn_scope *scope_of(const tn_host_worker *worker) { return worker->run->call->scope; }

static bool fail_as_scope(tn_host_worker *worker, const tn_param *param) {
  tn_scope *s = scope_of(worker);
  return tn_fault_set(&worker->fault, tn_failure(s), "'%s': %s", param->name, tn_error_message(s));
}

static bool add_need(tn_host_worker *worker, tn_host_object *object, const void *needed) {
  for (size_t i = 0; i < object->needs.count; i++)
    if (object->needs.items[i] == needed) return true;
  if (TN_PUSH(scope_of(worker), &object->needs, needed)) return fail_as_scope(worker, object->made_as);
  tn_retain(needed);
  return true;
}

/* An object's kind is the function that releases it. Where the prototype names none, it must be one that the taker's
 * library has or links. */
static bool check_kind(tn_host_worker *worker, const tn_param *param, const tn_host_object *object) {
  const tn_host *host = worker->host;
  _Atomic(tn_code) *known = &host->helpers[param->index].known_kind;
  if (atomic_load_explicit(known, memory_order_relaxed) == release_of(object)) return true;
  const char *kind = object->made_as->release_name, *maker = object->maker->prototype.name;
  if (param->kind_name && strcmp(param->kind_name, kind) != 0)
    return tn_fault_set(&worker->fault, TN_INVALID_ARGUMENT,
                        "'%s' is an object of another kind: %s made it and %s releases it, not %s", param->name, maker,
                        kind, param->kind_name);
  if (!param->kind_name && host->is_of_library && !dlsym(host->library, kind) && strcmp(kind, "free") != 0)
    return tn_fault_set(&worker->fault, TN_INVALID_ARGUMENT,
                        "'%s' is an object of another kind: %s made it, in a library that this one does not link; if "
                        "that is meant, write 'resource(%s)'",
                        param->name, maker, kind);
  atomic_store_explicit(known, release_of(object), memory_order_relaxed);
  return true;
}

static tn_host_object *object_at(tn_host_worker *worker, const tn_param *param) {
  const tn_tensor element = {.data = (void *)worker->cursors[param->first_input], .count = 1, .dtype = TN_RESOURCE};
  return tn_resource_get(scope_of(worker), &element, &object_kind);
}

/* Keeps them in the order of their addresses, so that two calls never wait for each other. */
static bool list_taken(tn_host_worker *worker, const tn_param *param, tn_taken_objects *taken) {
  tn_host_object *object = object_at(worker, param);
  if (!object) return fail_as_scope(worker, param);
  if (!check_kind(worker, param, object)) return false;
  size_t at = 0;
  while (at < taken->count && (uintptr_t)taken->items[at].object < (uintptr_t)object) at++;
  if (at < taken->count && taken->items[at].object == object) return true;
  memmove(&taken->items[at + 1], &taken->items[at], (taken->count++ - at) * sizeof *taken->items);
  taken->items[at] = (struct tn_taken_object){object, *(tn_object *const *)worker->cursors[param->first_input], param};
  return true;
}

static bool pass_object(tn_host_worker *worker, const tn_param *param) {
  tn_host_object *object = object_at(worker, param);
  worker->arguments[param->index].address = object->pointer;
  if (!object->pointer)
    return tn_fault_set(&worker->fault, TN_FAILED_PRECONDITION, "the object '%s' was already released, by %s",
                        param->name, object->made_as->release_name);
  return !worker->host->prototype.callback_count || add_need(worker, object, worker->host);
}

void tn_objects_unlock(const tn_taken_objects *taken) {
  for (size_t i = 0; i < taken->count; i++) pthread_mutex_unlock(&taken->items[i].object->lock);
}

bool tn_objects_lock(tn_host_worker *worker, tn_taken_objects *taken) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param < prototype->result; param++)
    if (param->is_resource && !list_taken(worker, param, taken)) return false;
  bool is_ready = true;
  for (size_t i = 0; i < taken->count; i++) {
    if (!pthread_mutex_lock(&taken->items[i].object->lock)) continue;
    is_ready =
        tn_fault_set(&worker->fault, TN_FAILED_PRECONDITION,
                     "the object '%s' is in use by the call that this one is inside", taken->items[i].param->name);
    taken->count = i;
  }
  for (const tn_param *param = prototype->params; is_ready && param < prototype->result; param++)
    is_ready = !param->is_resource || pass_object(worker, param);
  if (!is_ready) tn_objects_unlock(taken);
  return is_ready;
}

TN_CALLS_BY_ABI static bool adopt(tn_host_worker *worker, const tn_param *param, const tn_taken_objects *taken) {
  tn_call *call = worker->run->call;
  void *pointer = worker->arguments[param->index].cell.pointer;
  if (!pointer)
    return tn_fault_set(&worker->fault, TN_HOST_FAILED, "gave NULL in place of the object '%s'", param->name);
  for (size_t i = 0; i < taken->count; i++) {
    if (taken->items[i].object->pointer != pointer) continue;
    /* It gave back what it was given, which must not get a second owner. */
    *(const void **)tn_host_output_at(worker, param->first_output) = taken->items[i].resource;
    return true;
  }
  tn_host_object *object = tn_allocate(call->scope, 1, sizeof *object);
  if (!object) {
    ((tn_destructor)worker->host->helpers[param->index].release)(pointer);
    return fail_as_scope(worker, param);
  }
  *object = (tn_host_object){.maker = tn_retain(worker->host), .made_as = param, .pointer = pointer};
  pthread_mutexattr_t refuses_reentry;
  pthread_mutexattr_init(&refuses_reentry);
  pthread_mutexattr_settype(&refuses_reentry, PTHREAD_MUTEX_ERRORCHECK);
  pthread_mutex_init(&object->lock, &refuses_reentry);
  pthread_mutexattr_destroy(&refuses_reentry);
  /* The output borrows it until the op is done. */
  const tn_tensor *box =
      tn_arena_adopt(call->scope, call->arena, tn_resource_make(call->scope, &object_kind, object, NULL));
  if (!box) return fail_as_scope(worker, param);
  memcpy(tn_host_output_at(worker, param->first_output), box->data, sizeof(void *));
  /* A statement needs its database. A copy does not need its original, and a chain of copies would never be freed. */
  for (size_t i = 0; i < taken->count; i++)
    if (release_of(taken->items[i].object) != release_of(object) && !add_need(worker, object, taken->items[i].resource))
      return false;
  return true;
}

/* By name too, since the process's `free` may stand in for the library's. */
static bool is_released_by(const tn_host_object *object, const tn_host *host) {
  return release_of(object) == host->code || !strcmp(object->made_as->release_name, host->prototype.symbol);
}

bool tn_objects_collect(tn_host_worker *worker, const tn_taken_objects *taken, bool is_intact) {
  const tn_host *host = worker->host;
  for (size_t i = 0; i < taken->count; i++)
    if (!taken->items[i].param->argument && is_released_by(taken->items[i].object, host))
      taken->items[i].object->pointer = NULL;
  bool is_whole = true;
  const tn_param *result = host->prototype.result;
  for (const tn_param *param = is_intact ? host->prototype.params : result; param <= result; param++)
    if (param->type.ctype == TN_C_OBJECT && param->is_output) is_whole &= adopt(worker, param, taken);
  return is_whole;
}
