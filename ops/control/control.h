/* What the files of this folder share. */
#ifndef TENON_OPS_CONTROL_CONTROL_H
#define TENON_OPS_CONTROL_CONTROL_H

#include "executor/run/plan.h"

tn_status tn_register_branch_ops(tn_scope *s);
tn_status tn_register_loop_ops(tn_scope *s);
tn_status tn_register_optional_ops(tn_scope *s);
tn_status tn_register_variable_ops(tn_scope *s);

enum { TN_OP_WITH_BODIES = TN_OP_ANY_SHAPES | TN_OP_EFFECT_OF_BODIES | TN_OP_MAKES_OUTPUTS };

/* Whether a concrete tensor counts as true; the rule is with tn_if. */
bool tn_is_true(const tn_tensor *condition);

/* Fails unless a body's outputs have the types of the call's. */
tn_status tn_check_body_outputs(tn_call *call, const tn_graph *body, const char *label);

#endif
