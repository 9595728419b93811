/* Finding an op's partner in a recording, by name and occurrence, and telling how two values differ. */
#ifndef TENON_FORMATS_RECORDING_PAIRING_H
#define TENON_FORMATS_RECORDING_PAIRING_H

#include "executor/base/result.h"
#include "formats/recording/reader.h"

/* The ops of one thread that have one name, or no name and one type. */
typedef struct tn_series {
  const char *op_type, *name;
  uint64_t thread;
  TN_VECTOR(uint64_t) positions;
  size_t taken; /* those that have been paired */
  void *user;
} tn_series;

/* Starts zeroed. */
typedef struct tn_pairing {
  TN_VECTOR(tn_series *) series; /* in the order of their first ops */
  tn_table table;
  tn_arena memory;
} tn_pairing;

/* The series that such an op belongs to: NULL if there is none; or one that is added if need be. */
tn_series *tn_pairing_find(const tn_pairing *pairing, const char *op_type, const char *name, uint64_t thread);
tn_series *tn_pairing_add(tn_scope *s, tn_pairing *pairing, const char *op_type, const char *name, uint64_t thread);
void tn_pairing_free(const tn_context *context, tn_pairing *pairing);

typedef struct tn_mismatch {
  size_t count;        /* of the elements that differ */
  size_t first, worst; /* elements */
  double error;        /* of the worst */
} tn_mismatch;

/* For concrete tensors of one shape and kind of type, not opaque; the tolerance is as for tn_recording_compare. */
tn_mismatch tn_tensors_compare(const tn_tensor *a, const tn_tensor *b, double tolerance);

tn_status tn_require_tolerance(tn_scope *s, double tolerance);

/* Appends "element [1, 2]: A against B". */
void tn_describe_elements(tn_text *text, const tn_tensor *a, const tn_tensor *b, size_t element);

/* The same for two numbers: how far they are apart, or 0 if that is within the tolerance. */
double tn_numbers_compare(double a, double b, double tolerance);

#endif
