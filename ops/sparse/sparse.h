/* What the ops on segments, sets, and sparse and ragged tensors share. They work out places as int64, and leave the
 * values to the one segment reduction or to a gather. None borrows, and each makes its own outputs. */
#ifndef TENON_OPS_SPARSE_SPARSE_H
#define TENON_OPS_SPARSE_SPARSE_H

#include "executor/tensor/elements.h"
#include "ops/compose.h"
#include "ops/math/loops.h"

#define TN_SPARSE_OP(...) TN_OP_ROW(TN_OP_MAKES_OUTPUTS, __VA_ARGS__)

tn_status tn_register_segment_ops(tn_scope *s);
tn_status tn_register_count_ops(tn_scope *s);
tn_status tn_register_unique_ops(tn_scope *s);
tn_status tn_register_partition_ops(tn_scope *s);
tn_status tn_register_sparse_layout_ops(tn_scope *s);
tn_status tn_register_sparse_math_ops(tn_scope *s);
tn_status tn_register_set_ops(tn_scope *s);
tn_status tn_register_ragged_ops(tn_scope *s);
tn_status tn_register_ragged_variant_ops(tn_scope *s);

/* An input of an integer type as int64; and room for `count` of them. NULL when out of memory. */
const int64_t *tn_input_places(tn_call *call, size_t input);
static inline int64_t *tn_new_places(tn_call *call, size_t count) {
  return tn_call_memory(call, count, sizeof(int64_t));
}

/* Requires that the shape of one input starts with that of another, and stores [?, the rest]. */
tn_status tn_shape_of_slices(tn_call *call, size_t data_input, size_t ids_input, tn_dims *dims);

/* Folds rows of `data` into segments. A row is what lies past its first `row_axis` dimensions. */
typedef struct tn_segmenting {
  tn_operation fold; /* TN_ADD, TN_MULTIPLY, TN_MAXIMUM or TN_MINIMUM */
  tn_tensor *data;
  int row_axis;
  size_t count;
  const int64_t *ids;   /* `count` segments, below `segments`; a negative one drops its row */
  const int64_t *picks; /* `count` rows, which exist; NULL for each in turn */
  tn_tensor *weights;   /* `count` factors, or NULL */
  int64_t segments;
  bool is_empty_zero; /* a maximum or minimum of nothing is 0, instead of the type's far end */
  double count_power; /* if not 0, each segment is divided by its number of rows to this power */
} tn_segmenting;

/* The result has the shape [segments, the dimensions of a row]. */
tn_tensor *tn_fold_segments(tn_call *call, const tn_segmenting *job);

/* A sparse tensor: `count` rows of `rank` indices. */
typedef struct tn_sparse {
  size_t count;
  int rank;
  const int64_t *indices, *dims;
  tn_tensor *values;
} tn_sparse;

/* Reads one from three inputs, and requires that its indices lie within its shape. */
tn_status tn_read_sparse(tn_call *call, size_t indices, size_t values, size_t shape, tn_sparse *sparse);

static inline const int64_t *tn_sparse_row(const tn_sparse *sparse, int64_t entry) {
  return sparse->indices + entry * sparse->rank;
}

/* Compares two rows of indices in row-major order. */
int tn_compare_indices(const int64_t *a, const int64_t *b, int rank);

/* The numbers below `count` in the order that `compare` gives them, and their own where it gives 0; or NULL. */
int64_t *tn_sorted_places(tn_call *call, size_t count, int (*compare)(int64_t a, int64_t b, const void *user),
                          const void *user);

/* The entries in row-major order, or NULL. */
int64_t *tn_sparse_order(tn_call *call, const tn_sparse *sparse);

/* Numbers the different rows of indices in row-major order. Stores each entry's number, and makes `sparse` those rows,
 * without values. */
tn_status tn_sparse_group(tn_call *call, tn_sparse *sparse, const int64_t **groups);

/* Gives the indices, values and, if the op has an output for it, the shape, as the outputs `first`, `first + step` and
 * `first + 2 * step`. `order`, if not NULL, picks the `count` entries. */
tn_status tn_give_sparse(tn_call *call, size_t first, size_t step, const tn_sparse *sparse, const int64_t *order);

/* The check of an op whose first input is a matrix of indices, and whose outputs are as tn_give_sparse gives them. */
tn_status tn_check_sparse_like(tn_call *call);

/* Requires that `count` row splits start at 0, never fall, and end at `length`. */
tn_status tn_require_splits(tn_call *call, const int64_t *splits, size_t count, int64_t length);

/* Reads the first `levels` inputs as row splits over the input after them. */
tn_status tn_read_splits(tn_call *call, size_t levels, const int64_t *splits[TN_MAX_RANK]);

/* Gives the row splits that an axis of a dense shape amounts to. */
tn_status tn_give_even_splits(tn_call *call, size_t output, tn_shape shape, int axis);

#endif
