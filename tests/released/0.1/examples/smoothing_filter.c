/* A stateful filter that keeps its state in a closure, so a signal can come in blocks. */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

typedef struct smoother {
  float weight, level;
} smoother;

static void smooth(smoother *state, size_t n, const float *x, float *y) {
  for (size_t i = 0; i < n; i++) y[i] = state->level += state->weight * (x[i] - state->level);
}

int main(void) {
  smoother *state = malloc(sizeof *state);
  if (!state) return 1;
  *state = (smoother){.weight = 0.5f};
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);

  tn_host *filter =
      tn_host_new(s, "void smooth(void *state, size_t n, const float x[n], float y[n])", TN_CODE(smooth), state, free);
  for (int block = 0; block < 3; block++) {
    const float samples[] = {16, 16};
    tn_tensor *y = tn_host_apply(s, filter, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2), samples)));
    if (!y) break;
    printf("%g %g\n", tn_tensor_number(y, 0), tn_tensor_number(y, 1));
    tn_scope_reset(s); /* drops the tensors, keeps the host */
  }

  int failed = tn_error_code(s) != TN_OK;
  if (failed) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return failed;
}
