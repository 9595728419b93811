#include "ops/compose.h"
#include "executor/op/stages.h"
#include <string.h>

tn_status tn_check_composed(tn_call *call) {
  return call->stage == TN_STAGE_INFER ? call->use->op->def.kernel(call) : TN_OK;
}

static tn_tensor *hold(tn_call *call, tn_tensor *tensor) { return tn_arena_adopt(call->scope, call->arena, tensor); }

/* As tn_evaluate, with the op's check alone. */
static tn_status infer(tn_call *outer, const tn_op_use *use, tn_list inputs, size_t count, tn_tensor **outputs) {
  tn_findings findings = {0};
  tn_call call = {.use = use,
                  .inputs = inputs.items,
                  .input_count = inputs.count,
                  .scope = outer->scope,
                  .arena = outer->arena,
                  .stage = TN_STAGE_INFER,
                  .findings = &findings};
  if (tn_op_verify(call.scope, use, inputs, &call.output_count)) return tn_run_blame(call.scope, use);
  call.outputs = tn_arena_zeroed(call.scope, call.arena, call.output_count, sizeof *call.outputs);
  findings.forwards = tn_call_memory(outer, call.output_count, sizeof *findings.forwards);
  if (!call.outputs || !findings.forwards) return tn_call_status(outer);
  tn_status status = tn_run_stage(&call, use->op->def.check);
  for (size_t i = 0; !status && i < count; i++) {
    if (!call.outputs[i]) status = tn_call_set_shape(&call, i, TN_ANY_SHAPE);
    if (!status) status = tn_tensor_seal(call.scope, call.outputs[i]);
  }
  for (size_t i = 0; !status && i < count; i++) outputs[i] = tn_retain(call.outputs[i]);
  for (size_t i = 0; i < call.output_count; i++) tn_recycle(call.scope, call.outputs[i]);
  if (call.child) tn_scope_leave(call.child);
  return status ? tn_run_blame(call.scope, use) : TN_OK;
}

tn_status tn_compose_all(tn_call *call, const char *op, tn_list inputs, tn_attrs attrs, size_t count,
                         tn_tensor **outputs) {
  for (size_t i = 0; i < count; i++) outputs[i] = NULL;
  for (size_t i = 0; i < inputs.count; i++)
    if (!inputs.items[i]) return tn_call_status(call);
  tn_op_use use = {.op = tn_registry_literal(call->scope, op), .attrs = attrs};
  if (!use.op) return tn_call_status(call);
  TN_TRY(call->stage == TN_STAGE_INFER ? infer(call, &use, inputs, count, outputs)
                                       : tn_evaluate(call->scope, &use, inputs, count, outputs));
  bool is_held = true;
  for (size_t i = 0; i < count; i++) {
    outputs[i] = hold(call, outputs[i]);
    is_held &= outputs[i] != NULL;
  }
  return is_held ? TN_OK : tn_call_status(call);
}

tn_tensor *tn_compose(tn_call *call, const char *op, tn_list inputs, tn_attrs attrs) {
  tn_tensor *output;
  return tn_compose_all(call, op, inputs, attrs, 1, &output) ? NULL : output;
}

tn_tensor *tn_compose_new(tn_call *call, tn_dtype dtype, tn_shape shape) {
  return hold(call, tn_tensor_new(call->scope, dtype, shape));
}

tn_tensor *tn_compose_number(tn_call *call, tn_dtype dtype, double value) {
  return tn_tensor_scalar(tn_call_scope(call), dtype, value);
}

tn_tensor *tn_compose_integers(tn_call *call, tn_shape shape, const int64_t *values) {
  tn_tensor *tensor = tn_compose_new(call, TN_INT64, shape);
  if (tensor && tensor->count) memcpy(tensor->data, values, tn_tensor_bytes(tensor));
  return tensor;
}

tn_tensor *tn_compose_reshape(tn_call *call, const tn_tensor *x, tn_shape shape) {
  if (!x) return NULL;
  return hold(call, x->data ? tn_tensor_view(call->scope, x, 0, shape) : tn_spec_like(call->scope, x, shape));
}

tn_tensor *tn_compose_cast(tn_call *call, tn_tensor *x, tn_dtype dtype) {
  if (!x || x->dtype == dtype) return x;
  return tn_compose(call, "Cast", TN_LIST(x), TN_ATTRS(tn_attr_type("DstT", dtype)));
}

tn_tensor *tn_compose_take(tn_call *call, tn_tensor *x, const int64_t *places, size_t count) {
  return TN_COMPOSE(call, "Gather", x, tn_compose_integers(call, TN_SHAPE((int64_t)count), places));
}

tn_tensor *tn_compose_concat(tn_call *call, tn_list parts) {
  if (parts.count == 1) return parts.items[0];
  tn_tensor **inputs = tn_call_memory(call, parts.count + 1, sizeof(tn_tensor *));
  if (!inputs) return NULL;
  memcpy(inputs, parts.items, parts.count * sizeof(tn_tensor *));
  inputs[parts.count] = tn_compose_number(call, TN_INT32, 0);
  return tn_compose(call, "ConcatV2", (tn_list){parts.count + 1, inputs}, TN_NO_ATTRS);
}

tn_status tn_compose_give(tn_call *call, size_t output, const tn_tensor *result) {
  if (!result) return tn_call_status(call);
  return result->data ? tn_call_set_output(call, output, result) : tn_call_set_shape(call, output, result->shape);
}
