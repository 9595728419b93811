/* Ops that change a part of a large value. They write over it where nobody can tell, and else over a copy. */
#ifndef TENON_EXECUTOR_RUN_EDIT_H
#define TENON_EXECUTOR_RUN_EDIT_H

#include "executor/op/call.h"
#include "executor/tensor/variable.h"

/* The flags of an op whose kernel is tn_call_edit_variable. */
enum { TN_EDITS_VARIABLE = TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_BORROWS };

/* For the kernel of an op without TN_OP_BORROWS: an input that nothing else holds or will read, which the caller then
 * owns and may write over; or NULL, with no error. */
tn_tensor *tn_call_take_input(tn_call *call, size_t input);

/* A whole kernel, for an op with TN_OP_MAKES_OUTPUTS whose output is input 0, edited; and for one that edits the
 * variable in input 0. */
tn_status tn_call_edit_input(tn_call *call, tn_editor edit);
tn_status tn_call_edit_variable(tn_call *call, tn_editor edit);

#endif
