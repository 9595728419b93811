#include "ops/strings/strings.h"

tn_status tn_register_string_ops(tn_scope *s) {
  TN_TRY(tn_register_string_cut_ops(s));
  TN_TRY(tn_register_string_decode_ops(s));
  TN_TRY(tn_register_string_format_ops(s));
  return tn_register_string_join_ops(s);
}
