#include "text.h"

static tn_status register_ops(tn_scope *s) {
  TN_TRY(register_cross_ops(s));
  TN_TRY(register_hash_ops(s));
  TN_TRY(register_regex_ops(s));
  return register_unicode_ops(s);
}

TN_PLUGIN(register_ops)
