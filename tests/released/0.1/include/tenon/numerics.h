/* Finding NaNs and infinities. */
#ifndef TENON_NUMERICS_H
#define TENON_NUMERICS_H

#include <tenon/callback.h>

/* A summary of a tensor's numbers. A complex element counts as two, and a bool as 0 or 1. */
typedef struct tn_health {
  double minimum, maximum, mean; /* of the finite numbers; NaN if there are none */
  uint64_t nans, negative_infinities, positive_infinities;
  uint64_t negatives, zeros, positives; /* finite */
} tn_health;

/* Sums up a concrete tensor of a numeric type or TN_BOOL. */
TN_API tn_status tn_tensor_health(tn_scope *s, const tn_tensor *tensor, tn_health *health);

typedef enum tn_numerics_action {
  TN_NUMERICS_DEFAULT, /* fail on NaN; ignore infinity, which models use as a mask */
  TN_NUMERICS_IGNORE,
  TN_NUMERICS_WARN, /* through the context's log hook */
  TN_NUMERICS_CALL, /* the policy's `report` */
  TN_NUMERICS_FAIL  /* with TN_CHECK_FAILED */
} tn_numerics_action;

/* The first NaN, or the first infinity, among an op's outputs. It only grows at the end. */
typedef struct tn_numerics_report {
  const tn_event *event;
  const char *message; /* says all of the below */
  double value;
  size_t output, element; /* the element counts in row-major order */
  bool was_handed;        /* an input held the same kind of number; else the op made it */
  size_t input, input_element;
} tn_numerics_report;

typedef struct tn_numerics_policy {
  size_t size;
  unsigned flags; /* TN_CALLBACK_* */
  tn_numerics_action on_nan, on_infinity;
  bool (*wants)(const char *op_type, const char *name, void *user); /* as in tn_callback */
  /* For TN_NUMERICS_CALL. Any status but TN_OK fails the op. The report is valid until it returns. */
  tn_status (*report)(const tn_numerics_report *report, void *user);
  void *user;
  tn_destructor destroy;
} tn_numerics_policy;

#define TN_NUMERICS_POLICY_INIT TN_STRUCT_INIT(tn_numerics_policy)

/* Checks the outputs of the scope's ops, until the watcher is removed. `policy` may be NULL. */
TN_API tn_watcher *tn_numerics_attach(tn_scope *s, const tn_numerics_policy *policy);

#endif
