/* A context is made here, in the highest room that has ops. */
#include "formats/ops/register.h"

static tn_status register_all(tn_scope *s) {
  TN_TRY(tn_register_builtins(s));
  TN_TRY(tn_register_example_ops(s));
  TN_TRY(tn_register_vocabulary_ops(s));
  return tn_register_tensor_proto_ops(s);
}

tn_context *tn_context_new(const tn_context_options *options) {
  tn_context *context = tn_context_new_empty(options);
  if (!context) return NULL;
  tn_scope *s = tn_scope_new(context);
  tn_status status = s ? register_all(s) : TN_OUT_OF_MEMORY;
  if (status && context->options.log) context->options.log(tn_error_message(s), context->options.user);
  tn_scope_free(s);
  if (!status) return context;
  tn_context_free(context);
  return NULL;
}
