#include "executor/tensor/variable.h"

/* Each assignment to a frozen variable costs new plans, which pays for weights that are reloaded but not for state. */
enum { MOST_THAWS = 3 };

struct tn_variable {
  tn_resource resource;
  pthread_mutex_t lock;
  tn_tensor *value;
  bool is_frozen, is_exposed;
  int thaws;
};

static void finish_variable(tn_object *object) {
  tn_variable *variable = (tn_variable *)object;
  tn_release(variable->value);
  tn_release(variable->resource.content);
  pthread_mutex_destroy(&variable->lock);
}

const tn_class tn_variable_class = {.name = "variable", .finish = finish_variable};

tn_tensor *tn_variable_declare(tn_scope *s, tn_dtype dtype, tn_shape shape, const char *name) {
  /* One that held its own handle would never be freed. */
  if (dtype == TN_RESOURCE) {
    tn_fail(s, TN_UNSUPPORTED, "a variable cannot hold a resource");
    return NULL;
  }
  tn_variable *variable = tn_object_new(s, &tn_variable_class, sizeof *variable);
  if (!variable) return NULL;
  pthread_mutex_init(&variable->lock, NULL);
  variable->resource.content = tn_spec_new(s, dtype, shape, name, NULL);
  tn_tensor *handle = variable->resource.content ? tn_tensor_box(s, TN_RESOURCE, variable) : NULL;
  tn_release(variable);
  return handle;
}

tn_tensor *tn_variable_load(tn_variable *variable) {
  pthread_mutex_lock(&variable->lock);
  tn_tensor *value = tn_retain(variable->value);
  pthread_mutex_unlock(&variable->lock);
  return value;
}

static tn_status replace(tn_scope *s, tn_variable *variable, const tn_tensor *expected, const tn_tensor *value,
                         bool *swapped) {
  const tn_tensor *content = variable->resource.content;
  if (value->dtype != content->dtype || !tn_shape_covers(content->shape, value->shape))
    return tn_fail(s, TN_INVALID_ARGUMENT, "variable '%s' holds %s%s, and cannot be given %s%s",
                   tn_tensor_name(content), tn_dtype_name(content->dtype), TN_SHAPE_TEXT(content->shape),
                   tn_dtype_name(value->dtype), TN_SHAPE_TEXT(value->shape));
  tn_tensor *old = NULL;
  pthread_mutex_lock(&variable->lock);
  bool replaces = !swapped || (*swapped = variable->value == expected);
  if (replaces) {
    old = variable->value;
    variable->value = tn_retain(value);
  }
  if (replaces && variable->is_frozen) {
    variable->is_frozen = false;
    variable->thaws++;
    atomic_fetch_add(&variable->resource.object.context->variable_epoch, 1);
  }
  pthread_mutex_unlock(&variable->lock);
  tn_recycle(s, old);
  return TN_OK;
}

tn_status tn_variable_store(tn_scope *s, tn_variable *variable, const tn_tensor *value) {
  return replace(s, variable, NULL, value, NULL);
}

tn_status tn_variable_swap(tn_scope *s, tn_variable *variable, const tn_tensor *expected, const tn_tensor *value,
                           bool *swapped) {
  return replace(s, variable, expected, value, swapped);
}

void tn_variable_expose(tn_variable *variable) { variable->is_exposed = true; }

bool tn_variable_is_exposed(const tn_variable *variable) { return variable->is_exposed; }

bool tn_variable_is_steady(tn_variable *variable) {
  pthread_mutex_lock(&variable->lock);
  bool is_steady = variable->thaws < MOST_THAWS;
  pthread_mutex_unlock(&variable->lock);
  return is_steady;
}

bool tn_variable_freeze(tn_variable *variable, const tn_tensor *value) {
  pthread_mutex_lock(&variable->lock);
  bool holds = variable->value == value;
  variable->is_frozen |= holds;
  pthread_mutex_unlock(&variable->lock);
  return holds;
}
