#include "ops/nn/fused.h"
#include "ops/nn/ops.h"

tn_status tn_fused_read(tn_call *call, tn_fused *fused) {
  tn_shape input = tn_call_attr(call, "input_shape")->as.shape, filter = tn_call_attr(call, "filter_shape")->as.shape;
  tn_product *product = &fused->product;
  product->dtype = TN_FLOAT32;
  product->groups = (size_t)(input.dims[3] / filter.dims[2]);
  product->outputs = (size_t)filter.dims[3];
  product->is_transposed = tn_call_bool(call, "transposed");
  tn_epilogue *epilogue = &fused->epilogue;
  epilogue->stages = (size_t)tn_call_int(call, "stages");
  epilogue->early_stages = epilogue->stages - (size_t)tn_call_int(call, "late_stages");
  epilogue->divisions = (unsigned)tn_call_int(call, "divisions");
  epilogue->activation = (tn_activation)tn_call_int(call, "activation");
  epilogue->low = (float)tn_call_float(call, "low");
  epilogue->high = (float)tn_call_float(call, "high");
  epilogue->gain = (float)tn_call_float(call, "gain");
  fused->operation = tn_call_int(call, "curve");
  fused->curve.constant = tn_call_float(call, "alpha");
  return tn_window_read(call, "input_shape", input, filter.dims[0], filter.dims[1], &product->window);
}

tn_status tn_fused_plan(tn_call *call, tn_fused *fused, size_t threads) {
  if (fused->operation >= 0)
    fused->curve.loop = TN_SIMD_PICK(call->scope->context, tn_math_loops)->operations[fused->operation];
  return tn_product_plan(call, &fused->product, threads);
}

tn_product_data tn_fused_data(const tn_fused *fused, tn_tensor *const *inputs, void *output) {
  tn_product_data data = {inputs[TN_FUSED_INPUT]->data, inputs[TN_FUSED_FILTER]->data, output, fused->epilogue,
                          fused->curve};
  data.epilogue.terms = inputs[TN_FUSED_TERMS]->data;
  if (inputs[TN_FUSED_RESIDUAL]->count) data.epilogue.residual = inputs[TN_FUSED_RESIDUAL]->data;
  return data;
}

/* Whole numbers and the like give exact sums, which a model may count on. Trained weights use all their bits. */
static bool has_inexact_sums(const tn_tensor *filter) {
  for (size_t i = 0; filter->data && i < filter->count; i++) {
    uint32_t bits;
    memcpy(&bits, (const char *)filter->data + i * sizeof bits, sizeof bits);
    if (bits & UINT16_MAX) return true;
  }
  return false;
}

static tn_status check_fused(tn_call *call) {
  tn_fused *fused = tn_call_params(call, sizeof *fused);
  if (!fused) return tn_call_status(call);
  TN_TRY(tn_fused_read(call, fused));
  fused->product.allows_large_squares =
      tn_product_may_have_squares(&fused->product) && has_inexact_sums(call->inputs[TN_FUSED_FILTER]);
  TN_TRY(tn_fused_plan(call, fused, (size_t)call->scope->context->options.threads));
  return tn_call_set_shape(call, 0, tn_call_attr(call, "output_shape")->as.shape);
}

static tn_status pack_filter(tn_call *call) {
  return tn_product_prepare_alone(call, &((tn_fused *)call->params)->product, TN_FUSED_FILTER);
}

static tn_status run_fused(tn_call *call) {
  const tn_fused *fused = call->params;
  tn_product_data data = tn_fused_data(fused, call->inputs, call->outputs[0]->data);
  return tn_product_compute(call, &fused->product, &data);
}

tn_status tn_register_fused_op(tn_scope *s) {
  static const tn_op_def row = TN_OP_ROW(
      TN_OP_BORROWS, "_FusedProduct", "input: float32, filter: float32, terms: float32, residual: float32",
      "output: float32",
      "input_shape: shape, filter_shape: shape, output_shape: shape, transposed: bool, activation: int, low: float, "
      "high: float, gain: float, stages: int, late_stages: int, divisions: int, curve: int, alpha: float, "
      "strides: list(int), padding: {'EXPLICIT'}, explicit_paddings: list(int), dilations: list(int)",
      check_fused, run_fused, .prepare = pack_filter);
  return tn_op_register_all(s, &row, 1);
}
