/* A user of libtenon_stream, which check.sh builds against an installed Tenon. */
#include <stdio.h>
#include <tenon/stream.h>
#include <tenon/tenon.h>

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_receiver_options options = TN_RECEIVER_OPTIONS_INIT;
  tn_receiver *receiver = tn_receiver_new(s, &options);
  if (receiver)
    printf("listening on %s\n", tn_receiver_address(receiver));
  else
    fprintf(stderr, "%s\n", tn_error_message(s));
  tn_receiver_free(receiver);
  tn_scope_free(s);
  tn_context_free(context);
}
