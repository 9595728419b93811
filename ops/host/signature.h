/* Calling a C function whose signature is known only at run time. */
#ifndef TENON_OPS_HOST_SIGNATURE_H
#define TENON_OPS_HOST_SIGNATURE_H

#include "ops/host/prototype.h"
#include <ffi.h>
#include <tenon/host.h>

typedef struct tn_csignature {
  size_t count;
  struct tn_cmove *moves; /* one for each argument */
  bool skips_libffi, returns_real;
  bool needs_copies; /* libffi cannot be given the values as they are */
  size_t word_count;
  ffi_cif cif;
} tn_csignature;

/* For the parameters that are arguments. */
tn_status tn_csignature_prepare(tn_scope *s, tn_arena *arena, const tn_param *params, size_t param_count,
                                const tn_param *result, bool is_variadic, tn_csignature *signature);

/* The signature of a callback, for a closure of libffi's. */
tn_status tn_csignature_describe(tn_scope *s, tn_arena *arena, const tn_prototype *callback, ffi_cif *cif);

/* Each of `values` points to an argument in its own type. `result` has room for a tn_ccell at least. */
void tn_csignature_call_uniformly(const tn_csignature *signature, tn_code code, void *const *values, void *result);
void tn_csignature_call_on_copies(const tn_csignature *signature, tn_code code, void *const *values, void *result);

static inline void tn_csignature_call(const tn_csignature *signature, tn_code code, void **values, void *result) {
  if (signature->skips_libffi)
    tn_csignature_call_uniformly(signature, code, values, result);
  else if (signature->needs_copies)
    tn_csignature_call_on_copies(signature, code, values, result);
  else
    ffi_call((ffi_cif *)&signature->cif, code, result, values);
}

/* For a function that calls through a pointer of another type than the callee's, but passed in the same way. */
#ifdef __clang__
#define TN_CALLS_BY_ABI __attribute__((no_sanitize("function")))
#else
#define TN_CALLS_BY_ABI
#endif

#endif
