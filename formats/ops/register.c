#include "formats/ops/register.h"

tn_status tn_register_format_ops(tn_scope *s) {
  TN_TRY(tn_register_example_ops(s));
  TN_TRY(tn_register_vocabulary_ops(s));
  return tn_register_tensor_proto_ops(s);
}
