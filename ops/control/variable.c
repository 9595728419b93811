/* The ops on variables, and their typed calls. */
#include "executor/tensor/variable.h"
#include "executor/run/trace.h"
#include "ops/control/control.h"
#include <tenon/control.h>

static tn_status check_handle(tn_call *call) {
  const tn_attr *handle = tn_call_attr(call, "_handle");
  if (handle && handle->kind == TN_ATTR_TENSOR && !handle->is_list && tn_variable_of(handle->as.tensor))
    return tn_call_set_output(call, 0, handle->as.tensor);
  return tn_call_fail(call, TN_UNSUPPORTED, "a variable is made by tn_variable_new or by loading a model");
}

/* Checks what is known of the variable in input 0 against a type and a shape. */
static tn_status check_content(tn_call *call, tn_dtype dtype, tn_shape shape) {
  const tn_tensor *handle = call->inputs[0], *content = tn_tensor_content(handle);
  if (handle->data && !tn_variable_of(handle))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the resource is not a variable");
  if (!content || (content->dtype == dtype && tn_shape_compatible(content->shape, shape))) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "variable '%s' holds %s%s, not %s%s", tn_tensor_name(content),
                      tn_dtype_name(content->dtype), TN_SHAPE_TEXT(content->shape), tn_dtype_name(dtype),
                      TN_SHAPE_TEXT(shape));
}

/* A plan knows the shape of a handle that is passed in, but not which resource it is. */
static tn_variable *variable_of(tn_call *call) {
  tn_variable *variable = tn_variable_of(call->inputs[0]);
  if (!variable) tn_call_fail(call, TN_INVALID_ARGUMENT, "the resource is not a variable");
  return variable;
}

static tn_tensor *load(tn_call *call) {
  tn_variable *variable = variable_of(call);
  return variable ? tn_variable_fetch(call->scope, variable) : NULL;
}

static tn_status check_read(tn_call *call) {
  TN_TRY(check_content(call, tn_call_output_dtype(call, 0), TN_ANY_SHAPE));
  return tn_call_set_shape(call, 0, tn_tensor_shape(tn_tensor_content(call->inputs[0])));
}

static tn_status run_read(tn_call *call) { return tn_call_give(call, 0, load(call)); }

static tn_status check_shape(tn_call *call) {
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_tensor_shape(tn_tensor_content(call->inputs[0])).rank));
}

static tn_status run_shape(tn_call *call) {
  tn_tensor *value = tn_arena_adopt(call->scope, call->arena, load(call));
  return value ? tn_give_integers(call, 0, TN_SHAPE(value->shape.rank), value->shape.dims) : tn_call_status(call);
}

static tn_status check_assign(tn_call *call) {
  return check_content(call, call->inputs[1]->dtype, call->inputs[1]->shape);
}

static tn_status run_assign(tn_call *call) {
  tn_variable *variable = variable_of(call);
  return variable ? tn_variable_store(call->scope, variable, call->inputs[1]) : tn_call_status(call);
}

/* The sum is worked out with no lock held, and again if another thread got in between. */
static tn_status update(tn_call *call, const char *op_type) {
  tn_scope *s = call->scope;
  tn_op_use use = {.op = tn_registry_literal(s, op_type)};
  tn_tensor *change = call->inputs[1];
  for (bool swapped = false; !swapped;) {
    tn_tensor *old = load(call), *value = NULL;
    if (!old) return tn_call_status(call);
    tn_status status = TN_OK;
    if (!tn_shape_equal(old->shape, change->shape))
      status = tn_call_fail(call, TN_INVALID_ARGUMENT, "variable '%s' has the shape %s, but the change has %s",
                            tn_tensor_name(call->inputs[0]), TN_SHAPE_TEXT(old->shape), TN_SHAPE_TEXT(change->shape));
    if (!status) status = tn_evaluate(s, &use, TN_LIST(old, change), 1, &value);
    if (!status) status = tn_variable_swap(s, tn_variable_of(call->inputs[0]), old, value, &swapped);
    tn_recycle(s, old);
    tn_recycle(s, value);
    TN_TRY(status);
  }
  return TN_OK;
}

static tn_status run_add(tn_call *call) { return update(call, "AddV2"); }
static tn_status run_subtract(tn_call *call) { return update(call, "Sub"); }

static tn_status run_is_initialized(tn_call *call) {
  tn_variable *variable = variable_of(call);
  if (!variable) return tn_call_status(call);
  tn_tensor *value = tn_variable_load(variable);
  *(bool *)call->outputs[0]->data = value != NULL;
  tn_release(value);
  return TN_OK;
}

enum { ON_VARIABLE = TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS };

static const tn_op_def ops[] = {
    {.name = "VarHandleOp",
     .outputs = "resource: resource",
     .attrs = "container: string = '', shared_name: string = '', debug_name: string = '', dtype: type, shape: shape, "
              "allowed_devices: list(string) = []",
     .check = check_handle},
    {.name = "ReadVariableOp",
     .inputs = "resource: resource",
     .outputs = "value: dtype",
     .attrs = "dtype: type",
     .flags = ON_VARIABLE | TN_OP_MAKES_OUTPUTS,
     .check = check_read,
     .kernel = run_read},
    TN_OP_ROW(ON_VARIABLE | TN_OP_MAKES_OUTPUTS, "VariableShape", "input: resource", "output: out_type",
              "out_type: {indices} = int32", check_shape, run_shape),
    {.name = "AssignVariableOp",
     .inputs = "resource: resource, value: dtype",
     .attrs = "dtype: type, validate_shape: bool = false",
     .flags = ON_VARIABLE | TN_OP_ASSIGNS,
     .check = check_assign,
     .kernel = run_assign},
    {.name = "AssignAddVariableOp",
     .inputs = "resource: resource, value: dtype",
     .attrs = "dtype: {numbers}",
     .flags = ON_VARIABLE,
     .check = check_assign,
     .kernel = run_add},
    {.name = "AssignSubVariableOp",
     .inputs = "resource: resource, value: dtype",
     .attrs = "dtype: {numbers}",
     .flags = ON_VARIABLE,
     .check = check_assign,
     .kernel = run_subtract},
    {.name = "VarIsInitializedOp",
     .inputs = "resource: resource",
     .outputs = "is_initialized: bool",
     .flags = ON_VARIABLE | TN_OP_BORROWS,
     .check = tn_check_scalars,
     .kernel = run_is_initialized},
};

tn_status tn_register_variable_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }

static tn_status check_initial(tn_scope *s, const tn_tensor *initial) {
  if (!s || !initial) return tn_fail_null(s, "the initial value");
  if (!initial->data) return tn_fail(s, TN_INVALID_ARGUMENT, "the initial value of a variable must be concrete");
  return TN_OK;
}

tn_tensor *tn_variable_new(tn_scope *s, const tn_tensor *initial, const char *name) {
  if (check_initial(s, initial)) return NULL;
  tn_tensor *handle = tn_variable_declare(s, initial->dtype, initial->shape, name && *name ? name : "Variable");
  if (!handle) return NULL;
  tn_variable_expose(tn_variable_of(handle));
  if (tn_variable_store(s, tn_variable_of(handle), initial) == TN_OK) return tn_scope_keep(s, handle);
  tn_release(handle);
  return NULL;
}

static tn_status change(tn_scope *s, const char *op_type, tn_tensor *variable, tn_tensor *value) {
  tn_op_use use = {.op = s ? tn_registry_literal(s, op_type) : NULL};
  return tn_issue(s, &use, TN_LIST(variable, value), 0, NULL);
}

tn_status tn_variable_assign(tn_scope *s, tn_tensor *variable, tn_tensor *value) {
  return change(s, "AssignVariableOp", variable, value);
}
tn_status tn_variable_add(tn_scope *s, tn_tensor *variable, tn_tensor *value) {
  return change(s, "AssignAddVariableOp", variable, value);
}
tn_status tn_variable_subtract(tn_scope *s, tn_tensor *variable, tn_tensor *value) {
  return change(s, "AssignSubVariableOp", variable, value);
}
