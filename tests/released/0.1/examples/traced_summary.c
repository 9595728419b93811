/* A closure inside a traced function, whose output has a length that only the data tells. */
#include <stdio.h>
#include <tenon/tenon.h>

/* Thins out (value, weight) rows, sorted by value, so that each row kept has at least a share of the whole weight. */
static size_t compress(void *least_share, size_t n, const float (*summary)[2], float (*kept)[2]) {
  float total = 0, gathered = 0;
  for (size_t i = 0; i < n; i++) total += summary[i][1];
  size_t count = 0;
  for (size_t i = 0; i < n; i++) {
    gathered += summary[i][1];
    if (gathered < *(float *)least_share * total && i + 1 < n) continue;
    kept[count][0] = summary[i][0];
    kept[count++][1] = gathered;
    gathered = 0;
  }
  return count;
}

static tn_value thin_out(tn_scope *s, tn_values arguments, void *host) {
  tn_tensor *kept = tn_host_apply(s, host, TN_LIST(tn_value_as_tensor(arguments.items[0])));
  char shape[32];
  printf("traced with shape %s\n", tn_shape_format(tn_tensor_shape(kept), shape, sizeof shape));
  return kept;
}

static void show(const tn_tensor *rows) {
  for (size_t i = 0; i < tn_tensor_count(rows); i += 2)
    printf("%s(%g, %g)", i ? " " : "", tn_tensor_number(rows, i), tn_tensor_number(rows, i + 1));
  printf("\n");
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  float least_share = 0.25f;
  tn_host *host =
      tn_host_new(s, "size_t compress(void *share, size_t n, const float summary[n][2], float kept[return <= n][2])",
                  TN_CODE(compress), &least_share, NULL);

  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.signature = TN_VALUES(tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, 2), NULL));
  tn_function *f = tn_function_new(s, "thin_out", TN_NAMES("summary"), thin_out, &options, host, NULL);

  const float summary[] = {1, 1, 2, 1, 3, 4, 4, 1, 5, 1, 6, 2};
  show(tn_function_apply(s, f, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(6, 2), summary))));
  show(tn_function_apply(s, f, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(4, 2), summary))));

  int failed = tn_error_code(s) != TN_OK;
  if (failed) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return failed;
}
