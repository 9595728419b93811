/* Supplies an op, built in or not, by binding its type to a C function. */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <tenon/tenon.h>

static const char spectrum[] =
    "node { name: 'signal' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
    "node { name: 'length' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"
    "node { name: 'bins' op: 'RFFT' input: ['signal', 'length'] }";

static void rfft(int n, const float *x, const int *length, float complex *y) {
  (void)length;
  for (int k = 0; k <= n / 2; k++) {
    double complex sum = 0;
    for (int i = 0; i < n; i++) sum += x[i] * cexp(-2 * M_PI * I * k * i / n);
    y[k] = (float complex)sum;
  }
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_model *model = tn_model_parse(s, spectrum, sizeof spectrum - 1);
  const char *prototype =
      "stateless void rfft(int n, const float x[n], const int length[1] == {n}, float complex y[n / 2 + 1])";
  tn_model_bind(s, model, "RFFT", tn_host_new(s, prototype, TN_CODE(rfft), NULL, NULL));

  tn_tensor *signal = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(4), (const float[]){2, 1, 0, 1});
  tn_tensor *length = tn_tensor_copy(s, TN_INT32, TN_SHAPE(1), (const int32_t[]){4});
  tn_tensor *bins = tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(signal, length));
  for (size_t k = 0; k < tn_tensor_count(bins); k++)
    printf("bin %zu: %.1f\n", k, cabsf(((const float complex *)tn_tensor_data(bins))[k]));
  if (!bins) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return !bins;
}
