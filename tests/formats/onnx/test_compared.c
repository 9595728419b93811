/* tests/onnx/check_layers.py writes this model, with ONNX Runtime's result after each of ours. */
#include "tests/support/support.h"

TENON_SUITE(onnx_compared);

Test(onnx_compared, layers_agree_with_onnx_runtime) {
  tn_model *model = tn_model_load(s, "tests/formats/onnx/models/compared.onnx");
  const tn_model_info *info = tn_model_describe(s, model);
  assert_made(info);
  tn_tensor *outputs[128];
  size_t count = info->entries->output_count;
  cr_assert(count > 80 && count <= 128);
  for (int is_saved = 0; is_saved < 2; is_saved++) {
    assert_ok(tn_graph_call(s, tn_model_signature(s, model, NULL), TN_NO_TENSORS, count, outputs));
    for (size_t i = 0; i < count; i += 2)
      check_close(info->entries->outputs[i].name, is_saved, outputs[i], outputs[i + 1], 1e-4);
    if (is_saved) break;
    assert_ok(tn_model_save(s, model, scratch_path("saved")));
    assert_made(model = tn_model_load(s, scratch_path("saved")));
  }
}

Test(onnx_compared, random_ops_keep_to_their_attributes_and_seeds) {
  tn_tensor *outputs[4];
  double firsts[2];
  for (int run = 0; run < 2; run++) {
    reopen_context((tn_context_options){.size = sizeof(tn_context_options)});
    tn_model *model = tn_model_load(s, "tests/formats/onnx/models/random.onnx");
    assert_ok(tn_graph_call(s, tn_model_signature(s, model, NULL), TN_NO_TENSORS, 4, outputs));
    firsts[run] = tn_tensor_number(outputs[0], 0);
  }
  cr_assert_eq(firsts[0], firsts[1]);
  static const double means[] = {3, 10, .25, 1};
  for (size_t i = 0; i < 4; i++) {
    double sum = 0;
    cr_assert_eq(tn_tensor_count(outputs[i]), 1000);
    for (size_t k = 0; k < 1000; k++) sum += tn_tensor_number(outputs[i], k);
    cr_assert_float_eq(sum / 1000, means[i], .08, "output %zu has the mean %g", i, sum / 1000);
  }
}
