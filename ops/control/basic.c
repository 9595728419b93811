/* Constants, placeholders, identities and assertions. */
#include "ops/builtin.h"
#include "ops/control/control.h"
#include <math.h>

static tn_status check_const(tn_call *call) {
  return tn_call_set_output(call, 0, tn_call_attr(call, "value")->as.tensor);
}

static tn_status check_placeholder(tn_call *call) {
  if (call->stage == TN_STAGE_RUN_CHECK)
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "the placeholder is not fed");
  return tn_call_set_shape(call, 0, tn_call_attr(call, "shape")->as.shape);
}

static tn_status check_identity(tn_call *call) {
  if (call->findings) call->findings->is_identity = true;
  for (size_t i = 0; i < call->input_count; i++) TN_TRY(tn_call_forward(call, i, i, call->inputs[i]->shape));
  return TN_OK;
}

static tn_status check_ensure_shape(tn_call *call) {
  tn_shape wanted = tn_call_attr(call, "shape")->as.shape, shape = call->inputs[0]->shape;
  if (!tn_shape_compatible(wanted, shape))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the shape must be %s, but is %s", TN_SHAPE_TEXT(wanted),
                        TN_SHAPE_TEXT(shape));
  if (tn_shape_covers(wanted, shape)) return check_identity(call);
  int64_t dims[TN_MAX_RANK];
  return tn_call_forward(call, 0, 0, tn_shape_merge(wanted, shape, dims));
}

static void describe(tn_text *text, const tn_tensor *tensor, int64_t most) {
  size_t count = most < 0 ? tensor->count : TN_MIN(tensor->count, (size_t)most);
  tn_text_printf(text, " [");
  for (size_t i = 0; i < count && text->length < 4096; i++) {
    const tn_string *string = tensor->dtype == TN_STRING ? (const tn_string *)tensor->data + i : NULL;
    if (string)
      tn_text_printf(text, "%s%.*s", i ? " " : "", (int)TN_MIN(string->length, (size_t)1024), string->bytes);
    else
      tn_text_printf(text, "%s%.9g", i ? " " : "", tn_tensor_number(tensor, i));
  }
  tn_text_printf(text, count < tensor->count ? "...]" : "]");
}

static tn_status check_assert(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  if (tn_shape_compatible(shape, TN_SCALAR) || tn_shape_compatible(shape, TN_SHAPE(1))) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "the condition must be a scalar, but has the shape %s",
                      TN_SHAPE_TEXT(shape));
}

static tn_status run_assert(tn_call *call) {
  if (*(const bool *)call->inputs[0]->data) return TN_OK;
  tn_text data = {.context = call->scope->context};
  for (size_t i = 1; i < call->input_count; i++) describe(&data, call->inputs[i], tn_call_int(call, "summarize"));
  tn_call_fail(call, TN_CHECK_FAILED, "assertion failed:%s", tn_text_string(&data));
  tn_text_free(&data);
  return TN_CHECK_FAILED;
}

static tn_status check_like_input(tn_call *call) { return tn_call_set_like(call, 0, call->inputs[0]); }

static tn_status run_check_numerics(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  for (size_t i = 0; i < input->count; i++) {
    double value = input->dtype == TN_FLOAT32 ? ((const float *)input->data)[i] : tn_tensor_number(input, i);
    if (!isfinite(value))
      return tn_call_fail(call, TN_CHECK_FAILED, "%s: element %zu is %s",
                          tn_call_attr(call, "message")->as.string.bytes, i, isnan(value) ? "NaN" : "infinite");
  }
  return tn_call_set_output(call, 0, input);
}

#define IDENTITY(op_name, more_attrs)                                                                                  \
  {                                                                                                                    \
    .name = op_name, .inputs = "input: T", .outputs = "output: T", .attrs = "T: type" more_attrs,                      \
    .flags = TN_OP_IDENTITY, .check = check_identity                                                                   \
  }

#define CHECK_NUMERICS(name)                                                                                           \
  TN_OP_ROW(TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_MAKES_OUTPUTS, name, "tensor: T", "output: T",             \
            "T: {floats}, message: string", check_like_input, run_check_numerics)

static const tn_op_def ops[] = {
    {.name = "Const", .outputs = "output: dtype", .attrs = "value: tensor, dtype: type", .check = check_const},
    {.name = "Placeholder",
     .outputs = "output: dtype",
     .attrs = "dtype: type, shape: shape = ?",
     .flags = TN_OP_NEVER_FOLDED,
     .check = check_placeholder},
    {.name = "PlaceholderWithDefault",
     .inputs = "input: dtype",
     .outputs = "output: dtype",
     .attrs = "dtype: type, shape: shape",
     .check = check_ensure_shape},
    {.name = "NoOp"},
    IDENTITY("Identity", ""),
    IDENTITY("Snapshot", ""),
    IDENTITY("DebugGradientIdentity", ""),
    IDENTITY("DebugGradientRefIdentity", ""),
    IDENTITY("GuaranteeConst", ""),
    IDENTITY("RefIdentity", ""),
    IDENTITY("StopGradient", ""),
    IDENTITY("PreventGradient", ", message: string = ''"),
    {.name = "IdentityN",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "T: list(type)",
     .check = check_identity},
    {.name = "EnsureShape",
     .inputs = "input: T",
     .outputs = "output: T",
     .attrs = "shape: shape, T: type",
     .flags = TN_OP_IDENTITY,
     .check = check_ensure_shape},
    {.name = "Assert",
     .inputs = "condition: bool, data: T",
     .attrs = "T: list(type), summarize: int = 3",
     .flags = TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_BORROWS,
     .check = check_assert,
     .kernel = run_assert},
    CHECK_NUMERICS("CheckNumerics"),
    CHECK_NUMERICS("CheckNumericsV2"),
};

tn_status tn_register_control_ops(tn_scope *s) {
  TN_TRY(tn_op_register_all(s, ops, TN_COUNT_OF(ops)));
  TN_TRY(tn_register_branch_ops(s));
  TN_TRY(tn_register_loop_ops(s));
  TN_TRY(tn_register_optional_ops(s));
  return tn_register_variable_ops(s);
}
