/* Issuing ops: they run at once, seen by the scope's callbacks, or join its trace. */
#ifndef TENON_EXECUTOR_RUN_DISPATCH_H
#define TENON_EXECUTOR_RUN_DISPATCH_H

#include "executor/op/call.h"

/* Issues a registered op as tn_op_call does. `use->name` may be NULL. A NULL `use->op` keeps the scope's error. */
tn_status tn_issue(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t output_count, tn_tensor **outputs);

/* If tn_op_name_next has given a name, moves it to temporary memory and stores it. */
tn_status tn_take_next_name(tn_scope *s, const char **name);

/* For typed calls: tn_op_apply for a string literal, with no look-up by name. */
tn_tensor *tn_apply_literal(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs);

#endif
