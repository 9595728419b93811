#include "ops/array/register.h"
#include "ops/builtin.h"

tn_status tn_register_array_ops(tn_scope *s) {
  TN_TRY(tn_register_fill_ops(s));
  TN_TRY(tn_register_gather_ops(s));
  TN_TRY(tn_register_join_ops(s));
  TN_TRY(tn_register_list_array_ops(s));
  TN_TRY(tn_register_list_ops(s));
  TN_TRY(tn_register_ordered_ops(s));
  TN_TRY(tn_register_pad_ops(s));
  TN_TRY(tn_register_philox_ops(s));
  TN_TRY(tn_register_random_ops(s));
  TN_TRY(tn_register_rare_ops(s));
  TN_TRY(tn_register_row_ops(s));
  TN_TRY(tn_register_scatter_ops(s));
  TN_TRY(tn_register_search_ops(s));
  TN_TRY(tn_register_shape_ops(s));
  TN_TRY(tn_register_shuffle_ops(s));
  return tn_register_slice_ops(s);
}
