/* Each file of array ops registers its own table. */
#ifndef TENON_OPS_ARRAY_REGISTER_H
#define TENON_OPS_ARRAY_REGISTER_H

#include <tenon/kit.h>

#define TN_ARRAY_OP(...) TN_OP_ROW(TN_OP_BORROWS, __VA_ARGS__)

tn_status tn_register_fill_ops(tn_scope *s);
tn_status tn_register_gather_ops(tn_scope *s);
tn_status tn_register_join_ops(tn_scope *s);
tn_status tn_register_list_array_ops(tn_scope *s);
tn_status tn_register_list_ops(tn_scope *s);
tn_status tn_register_ordered_ops(tn_scope *s);
tn_status tn_register_pad_ops(tn_scope *s);
tn_status tn_register_philox_ops(tn_scope *s);
tn_status tn_register_random_ops(tn_scope *s);
tn_status tn_register_rare_ops(tn_scope *s);
tn_status tn_register_row_ops(tn_scope *s);
tn_status tn_register_scatter_ops(tn_scope *s);
tn_status tn_register_search_ops(tn_scope *s);
tn_status tn_register_shape_ops(tn_scope *s);
tn_status tn_register_shuffle_ops(tn_scope *s);
tn_status tn_register_slice_ops(tn_scope *s);

#endif
