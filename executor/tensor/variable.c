#include "executor/tensor/variable.h"
#include "executor/tensor/mapping.h"
#include <string.h>

/* Each assignment to a frozen variable costs new plans, which pays for weights that are reloaded but not for state. */
enum { MOST_THAWS = 3 };

struct tn_variable {
  tn_resource resource;
  pthread_mutex_t lock;
  tn_tensor *value;
  bool is_frozen, is_exposed;
  atomic_uint thaws;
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

/* Under the lock. A value that lies in a checkpoint is copied when it is first used as anything but a constant. */
static tn_status require_own_value(tn_scope *s, tn_variable *variable) {
  if (TN_UNLIKELY(!variable->value))
    return tn_fail(s, TN_FAILED_PRECONDITION, "variable '%s' has no value yet; run its initializer first",
                   tn_tensor_name(variable->resource.content));
  if (TN_LIKELY(!tn_mapping_of(variable->value))) return TN_OK;
  tn_tensor *copy = tn_mapped_copy(s, variable->value);
  if (!copy) return tn_failure(s);
  tn_release(variable->value);
  variable->value = copy;
  return TN_OK;
}

tn_tensor *tn_variable_fetch(tn_scope *s, tn_variable *variable) {
  pthread_mutex_lock(&variable->lock);
  tn_tensor *value = require_own_value(s, variable) ? NULL : tn_retain(variable->value);
  pthread_mutex_unlock(&variable->lock);
  return value;
}

/* Under the lock, once the value has changed. */
static void note_change(tn_variable *variable) {
  if (!variable->is_frozen) return;
  variable->is_frozen = false;
  atomic_fetch_add(&variable->thaws, 1);
  atomic_fetch_add(&variable->resource.object.context->variable_epoch, 1);
}

/* Under the lock. A lent value is copied over the old one if it can be, so that no second block is needed. */
static tn_status put(tn_scope *s, tn_variable *variable, const tn_tensor *value, tn_tensor **dropped) {
  tn_tensor *old = variable->value;
  if (value->is_lent && old && tn_tensor_is_private(old, 1) && tn_shape_equal(old->shape, value->shape)) {
    memcpy(old->data, value->data, tn_tensor_bytes(old));
    tn_tensor_renew(old);
  } else {
    tn_tensor *kept = tn_tensor_keep(s, value);
    if (!kept) return tn_failure(s);
    variable->value = kept;
    *dropped = old;
  }
  note_change(variable);
  return TN_OK;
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
  tn_status status = replaces ? put(s, variable, value, &old) : TN_OK;
  pthread_mutex_unlock(&variable->lock);
  tn_recycle(s, old);
  return status;
}

static tn_status edit_in_place(tn_variable *variable, tn_editor edit, tn_call *call) {
  TN_TRY(edit(call, variable->value));
  tn_tensor_renew(variable->value);
  note_change(variable);
  return TN_OK;
}

static tn_status edit_locked(tn_scope *s, tn_variable *variable, tn_editor edit, tn_call *call, tn_tensor **dropped) {
  TN_TRY(require_own_value(s, variable));
  if (tn_tensor_is_private(variable->value, 1)) return edit_in_place(variable, edit, call);
  tn_tensor *copy = tn_tensor_duplicate(s, variable->value);
  if (!copy) return tn_failure(s);
  *dropped = copy;
  TN_TRY(edit(call, copy));
  TN_TRY(tn_tensor_seal(s, copy));
  *dropped = variable->value;
  variable->value = copy;
  note_change(variable);
  return TN_OK;
}

tn_status tn_variable_edit(tn_scope *s, tn_variable *variable, tn_editor edit, tn_call *call) {
  tn_tensor *dropped = NULL;
  pthread_mutex_lock(&variable->lock);
  tn_status status = edit_locked(s, variable, edit, call, &dropped);
  pthread_mutex_unlock(&variable->lock);
  tn_recycle(s, dropped);
  return status;
}

tn_status tn_variable_edit_read(tn_variable *variable, tn_tensor *value, tn_editor edit, tn_call *call, bool *did) {
  pthread_mutex_lock(&variable->lock);
  *did = variable->value == value && tn_tensor_is_private(value, 2);
  tn_status status = *did ? edit_in_place(variable, edit, call) : TN_OK;
  pthread_mutex_unlock(&variable->lock);
  return status;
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

unsigned tn_variable_thaws(const tn_variable *variable) { return atomic_load(&variable->thaws); }

bool tn_variable_is_steady(tn_variable *variable) { return tn_variable_thaws(variable) < MOST_THAWS; }

bool tn_variable_freeze(tn_variable *variable, const tn_tensor *value, unsigned *thaws) {
  pthread_mutex_lock(&variable->lock);
  bool holds = variable->value == value;
  variable->is_frozen |= holds;
  *thaws = tn_variable_thaws(variable);
  pthread_mutex_unlock(&variable->lock);
  return holds;
}
