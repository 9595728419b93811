/* What an op's `check`, `prepare` and kernel can read and set. */
#include "executor/op/call.h"

tn_list tn_call_inputs(const tn_call *call) { return (tn_list){call->input_count, call->inputs}; }
size_t tn_call_output_count(const tn_call *call) { return call->output_count; }
void *tn_call_user(const tn_call *call) { return call->use->op->def.user; }
tn_status tn_call_status(const tn_call *call) { return tn_failure(call->scope); }

const tn_tensor *tn_call_value(tn_call *call, size_t input) {
  if (input >= call->input_count) return NULL;
  if (call->inputs[input]->data) return call->inputs[input];
  if (call->stage == TN_STAGE_INFER) call->findings->needs_values = true;
  return NULL;
}

static inline tn_dtype output_dtype(const tn_call *call, size_t output) {
  if (call->expected) return call->expected[output]->dtype;
  const tn_op *op = call->use->op;
  if (op->is_simple && op->outputs[output].type_source >= 0)
    return call->inputs[op->outputs[output].type_source]->dtype;
  return tn_op_output_dtype(call->use, tn_call_inputs(call), output);
}

tn_dtype tn_call_output_dtype(const tn_call *call, size_t output) {
  return output < call->output_count ? output_dtype(call, output) : TN_NO_DTYPE;
}

tn_status tn_call_fail(tn_call *call, tn_status code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  code = tn_vfail(call->scope, code, format, arguments);
  va_end(arguments);
  return code;
}

static __attribute__((cold)) tn_status refuse_output(tn_call *call, size_t output, const char *function) {
  if (output >= call->output_count)
    return tn_call_fail(call, TN_OUT_OF_RANGE, "%s: there is no output %zu among %zu", function, output,
                        call->output_count);
  return tn_call_fail(call, TN_FAILED_PRECONDITION, "%s cannot be called at this stage of an op", function);
}

static inline bool is_checking(const tn_call *call) { return call->stage <= TN_STAGE_INFER; }

static inline tn_status store(tn_call *call, size_t output, tn_tensor *tensor) {
  if (TN_UNLIKELY(!tensor)) return tn_failure(call->scope);
  tn_tensor *old = call->outputs[output];
  call->outputs[output] = tensor;
  if (TN_UNLIKELY(old)) tn_recycle(call->scope, old);
  if (TN_UNLIKELY(call->stage == TN_STAGE_INFER)) call->findings->forwards[output] = -1;
  return TN_OK;
}

static inline __attribute__((always_inline)) tn_status declare(tn_call *call, size_t output, tn_shape shape,
                                                               const tn_tensor *content) {
  if (TN_UNLIKELY(output >= call->output_count || !is_checking(call)))
    return refuse_output(call, output, "tn_call_set_shape");
  tn_dtype dtype = output_dtype(call, output);
  if (call->stage == TN_STAGE_INFER || call->use->op->def.flags & TN_OP_MAKES_OUTPUTS ||
      (shape.rank > 0 && !shape.dims) || !tn_shape_is_known(shape))
    return store(call, output, tn_spec_new(call->scope, dtype, shape, NULL, content));
  tn_tensor *tensor = tn_tensor_new(call->scope, dtype, shape);
  if (tensor) tensor->is_pending = true;
  return store(call, output, tensor);
}

tn_status tn_call_set_shape(tn_call *call, size_t output, tn_shape shape) { return declare(call, output, shape, NULL); }

tn_status tn_call_set_like(tn_call *call, size_t output, const tn_tensor *like) {
  return declare(call, output, like->shape, tn_dtype_in(like->dtype, TN_OPAQUES) ? tn_tensor_content(like) : NULL);
}

static tn_tensor *reshaped(tn_scope *s, const tn_tensor *source, tn_shape shape) {
  if (!source->data || !tn_shape_is_known(shape)) return tn_spec_like(s, source, shape);
  return tn_shape_equal(source->shape, shape) ? tn_retain(source) : tn_tensor_view(s, source, 0, shape);
}

tn_status tn_call_forward(tn_call *call, size_t output, size_t input, tn_shape shape) {
  if (output >= call->output_count || !is_checking(call)) return refuse_output(call, output, "tn_call_forward");
  const tn_tensor *source = input < call->input_count ? call->inputs[input] : NULL;
  if (!source || source->dtype != output_dtype(call, output))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "output %zu cannot forward input %zu, which is not of its type",
                        output, input);
  tn_tensor *tensor = reshaped(call->scope, source, shape);
  TN_TRY(store(call, output, tensor));
  if (tensor->count != source->count && tn_shape_is_known(shape) && tn_shape_is_known(source->shape))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the shape %s does not hold the %zu elements of %s",
                        TN_SHAPE_TEXT(shape), source->count, TN_SHAPE_TEXT(source->shape));
  if (call->stage == TN_STAGE_INFER) call->findings->forwards[output] = (int32_t)input;
  call->given++;
  return TN_OK;
}

static tn_status check_gift(tn_call *call, size_t output, const tn_tensor *tensor) {
  if (output >= call->output_count || call->stage == TN_STAGE_PREPARE)
    return refuse_output(call, output, "tn_call_set_output");
  const tn_tensor *old = call->outputs[output];
  if (!tensor->data)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "output %zu must be given as a concrete tensor", output);
  if (!tensor->block_size || (old && !old->block_size))
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "an op with TN_OP_BORROWS cannot give or replace output %zu",
                        output);
  tn_dtype dtype = output_dtype(call, output);
  if (tensor->dtype == dtype && (!old || tn_shape_covers(old->shape, tensor->shape))) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "output %zu must be %s%s, but is %s%s", output, tn_dtype_name(dtype),
                      TN_SHAPE_TEXT(tn_tensor_shape(old)), tn_dtype_name(tensor->dtype), TN_SHAPE_TEXT(tensor->shape));
}

tn_status tn_call_give(tn_call *call, size_t output, tn_tensor *tensor) {
  if (!tensor) return tn_fail_null(call->scope, "an output");
  tn_status status = check_gift(call, output, tensor);
  if (status) {
    tn_recycle(call->scope, tensor);
    return status;
  }
  call->given++;
  return store(call, output, tensor);
}

/* A kernel may refill the memory that it lends when it next runs, which can be in the same call of a graph. */
static bool is_lent_by_kernel(const tn_call *call, const tn_tensor *tensor) {
  if (!tensor || !tensor->is_lent) return false;
  for (size_t i = 0; i < call->input_count; i++)
    if (call->inputs[i] == tensor) return false;
  return true;
}

tn_status tn_call_set_output(tn_call *call, size_t output, const tn_tensor *tensor) {
  return tn_call_give(call, output,
                      is_lent_by_kernel(call, tensor) ? tn_tensor_keep(call->scope, tensor) : tn_retain(tensor));
}

void *tn_call_output(tn_call *call, size_t output) {
  const tn_tensor *tensor = output < call->output_count ? call->outputs[output] : NULL;
  return tensor && (tensor->is_pending || !tensor->block_size) ? tensor->data : NULL;
}

void *tn_call_allocate(tn_call *call, size_t output, tn_shape shape) {
  if (output >= call->output_count) {
    refuse_output(call, output, "tn_call_allocate");
    return NULL;
  }
  /* The shape that the data tells may be the one that `check` had already set. */
  void *ready = call->stage == TN_STAGE_KERNEL ? tn_call_output(call, output) : NULL;
  if (ready && tn_shape_equal(call->outputs[output]->shape, shape)) return ready;
  tn_tensor *tensor = tn_tensor_new(call->scope, output_dtype(call, output), shape);
  if (!tensor) return NULL;
  tensor->is_pending = call->stage == TN_STAGE_KERNEL;
  return tn_call_give(call, output, tensor) ? NULL : tensor->data;
}

void *tn_call_params(tn_call *call, size_t size) {
  if (is_checking(call)) call->params = tn_arena_zeroed(call->scope, call->arena, 1, size);
  return call->params;
}

void *tn_call_memory(tn_call *call, size_t count, size_t size) {
  return tn_arena_allocate(call->scope, call->arena, count, size);
}

tn_status tn_call_defer(tn_call *call, void *user, tn_destructor destroy) {
  return tn_arena_defer(call->scope, call->arena, user, destroy);
}

void tn_call_parallel(const tn_call *call, size_t count, size_t grain, tn_task task, void *user) {
  tn_parallel(call->scope->context, count, grain, task, user);
}

tn_scope *tn_call_scope(tn_call *call) {
  if (!call->child) call->child = tn_scope_child(call->scope);
  return call->child;
}
