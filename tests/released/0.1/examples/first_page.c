#include <stdio.h>
#include <tenon/tenon.h>

static tn_status watch(const tn_event *event, void *user) {
  printf("%s %s\n", tn_event_op_type(event), tn_event_name(event));
  return TN_OK;
}

int main(void) {
  tn_context *context = tn_context_new(NULL); /* NULL: default options */
  tn_scope *s = tn_scope_new(context);
  tn_callback watcher = TN_CALLBACK_INIT;
  watcher.after = watch;
  tn_callback_add(s, &watcher);

  const float values[] = {.1f, .2f, .3f, .4f};
  tn_host *erf = tn_host_open(s, "libm.so.6", "stateless float erff(float x)");
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 2), values);
  tn_tensor *y = tn_host_apply(s, erf, TN_LIST(tn_matmul(s, x, tn_add(s, x, x))));
  if (y)
    printf("%f\n", ((const float *)tn_tensor_data(y))[0]);
  else
    fprintf(stderr, "%s\n", tn_error_message(s));

  tn_scope_free(s);
  tn_context_free(context);
}
