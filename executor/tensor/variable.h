/* Variables: locked cells that hold a tensor, and travel in scalars of type TN_RESOURCE. */
#ifndef TENON_EXECUTOR_TENSOR_VARIABLE_H
#define TENON_EXECUTOR_TENSOR_VARIABLE_H

#include "executor/tensor/tensor.h"

typedef struct tn_variable tn_variable;

extern const tn_class tn_variable_class;

/* The handle of a new variable with no value yet, which the caller owns. The shape may be partly unknown. */
tn_tensor *tn_variable_declare(tn_scope *s, tn_dtype dtype, tn_shape shape, const char *name);

/* The variable in a concrete handle, or NULL. */
static inline tn_variable *tn_variable_of(const tn_tensor *handle) {
  return tn_tensor_unbox(handle, &tn_variable_class);
}

/* The value, which the caller owns; NULL, with no error, if there is none yet. It may be mapped (mapping.h). */
tn_tensor *tn_variable_load(tn_variable *variable);

/* The same for a kernel: never mapped; NULL with an error. */
tn_tensor *tn_variable_fetch(tn_scope *s, tn_variable *variable);

/* Refuses a value that does not fit the variable's type and shape. */
tn_status tn_variable_store(tn_scope *s, tn_variable *variable, const tn_tensor *value);

/* Stores `value` only if the variable still holds `expected`, and says whether it did. */
tn_status tn_variable_swap(tn_scope *s, tn_variable *variable, const tn_tensor *expected, const tn_tensor *value,
                           bool *swapped);

/* Changes some elements of `target`; or fails, and changes none. It may run under a variable's lock. */
typedef tn_status (*tn_editor)(tn_call *call, tn_tensor *target);

/* Edits the value where it lies, or a copy if anything else holds it. */
tn_status tn_variable_edit(tn_scope *s, tn_variable *variable, tn_editor edit, tn_call *call);

/* Edits `value` where it lies if the variable and the caller are all that hold it, and says whether they are. */
tn_status tn_variable_edit_read(tn_variable *variable, tn_tensor *value, tn_editor edit, tn_call *call, bool *did);

/* Says that the program holds the handle itself, so that any of its functions may assign the variable. */
void tn_variable_expose(tn_variable *variable);
bool tn_variable_is_exposed(const tn_variable *variable);

/* False once the variable has proved to change too often for plans to treat it as a constant. */
bool tn_variable_is_steady(tn_variable *variable);

/* If the variable still holds `value`, has its next assignment count as a thaw and move the context's variable_epoch
 * on. Stores the thaws so far. */
bool tn_variable_freeze(tn_variable *variable, const tn_tensor *value, unsigned *thaws);
unsigned tn_variable_thaws(const tn_variable *variable);

#endif
