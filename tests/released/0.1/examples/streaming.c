/* Streams the products of a graph to a receiver, which here is a second thread of the same program. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <tenon/stream.h>
#include <tenon/tenon.h>

static tn_context *context;
static atomic_bool is_done;

static tn_status print_value(tn_scope *s, const tn_received_value *value, void *user) {
  (void)user;
  const char *text = tn_tensor_format(s, value->tensor, 10);
  printf("%s = %s\n", value->key, text ? text : "no value");
  return TN_OK;
}

static void *receive(void *receiver) {
  tn_scope *s = tn_scope_new(context);
  while (!is_done && tn_receiver_poll(s, receiver, 0.1) == TN_OK) continue;
  tn_scope_free(s);
  return NULL;
}

static tn_status body(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0];
  tn_op_name_next(s, "square");
  outputs[0] = tn_add(s, tn_multiply(s, x, x), x);
  return TN_OK;
}

static tn_status run_watched(tn_scope *s, const char *address) {
  tn_tensor *x = tn_tensor_copy(s, TN_INT32, TN_SHAPE(3), (const int32_t[]){1, 2, 3});
  tn_graph *graph = tn_graph_trace(s, "polynomial", body, NULL, TN_LIST(x), 1);

  tn_watch watch = TN_WATCH_INIT;
  watch.op_type = "^Mul$";
  tn_sender_options options = TN_SENDER_OPTIONS_INIT;
  options.watch = &watch;
  tn_sender *sender = tn_sender_attach(s, address, &options);
  if (!sender || !tn_graph_apply(s, graph, TN_LIST(x))) return tn_error_code(s);
  return tn_sender_close(s, sender);
}

int main(void) {
  context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_receiver_options options = TN_RECEIVER_OPTIONS_INIT;
  options.value = print_value;
  tn_receiver *receiver = tn_receiver_new(s, &options);

  pthread_t thread;
  bool ok = receiver && pthread_create(&thread, NULL, receive, receiver) == 0;
  if (ok) {
    ok = run_watched(s, tn_receiver_address(receiver)) == TN_OK;
    is_done = true;
    pthread_join(thread, NULL);
  }
  if (!ok) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_receiver_free(receiver);
  tn_scope_free(s);
  tn_context_free(context);
  return !ok;
}
