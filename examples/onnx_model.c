/* Runs a PyTorch model whose custom node is bound to a function of the C library. */
#include <stdio.h>
#include <tenon/tenon.h>

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 3), (const float[]){1, 2, 3});

  tn_model *model = tn_model_load(s, "examples/onnx/bessel.onnx");
  tn_model_bind(s, model, "Bessel", tn_host_open(s, "libm.so.6", "stateless float jnf(int n = @order, float x)"));
  tn_tensor *y = tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(x));

  if (y)
    printf("%.4f %.4f\n", tn_tensor_number(y, 0), tn_tensor_number(y, 1));
  else
    fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return !y;
}
