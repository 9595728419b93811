/* The parts of a function. Its arguments travel as a tuple, often on the stack, whose keys are the parameters. */
#ifndef TENON_EXECUTOR_FUNCTION_FUNCTION_H
#define TENON_EXECUTOR_FUNCTION_FUNCTION_H

#include "executor/function/cache.h"
#include <tenon/function.h>

struct tn_function {
  tn_object object;
  const tn_nest *name;       /* a string */
  const tn_nest *parameters; /* a tuple of strings */
  const tn_nest *defaults;   /* a tuple */
  const tn_nest *signature;  /* arguments that are specs, or NULL */
  const tn_trace_type *signature_type;
  tn_function_body body;
  void *user;
  tn_destructor destroy;
  tn_cache cache;
};

/* body.c */

/* What a body is traced for. */
typedef struct tn_occasion {
  const tn_function *function;
  const tn_nest *arguments;
} tn_occasion;

/* A tn_tracer, whose user data is a tn_occasion. */
tn_status tn_function_trace(tn_scope *s, const tn_trace_type *type, tn_traced *traced, void *user);

/* The result of one call, from the graph's outputs and the call's arguments. The caller owns it. */
tn_value tn_traced_result(tn_scope *s, const tn_traced *traced, tn_tensor *const *outputs, const tn_nest *arguments);

/* signature.c */

/* Refuses a signature that holds anything but specs. */
tn_status tn_signature_check(tn_scope *s, const tn_nest *signature);

/* Whether the arguments fit as they are. */
bool tn_signature_fits(const tn_nest *signature, const tn_nest *arguments);

/* The arguments with a tensor wherever the signature has a spec, which the caller owns; or NULL. */
const tn_nest *tn_signature_convert(tn_scope *s, const tn_nest *signature, const tn_nest *arguments);

#endif
