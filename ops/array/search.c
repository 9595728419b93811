/* Ops that find where elements are: the largest ones, the non-zero ones, and those of a permutation. */
#include "ops/array/move.h"
#include "ops/array/register.h"
#include <string.h>

static inline uint64_t bits_at(const void *elements, size_t size, size_t at) {
  switch (size) {
  case 1: return ((const uint8_t *)elements)[at];
  case 2: return ((const uint16_t *)elements)[at];
  case 4: {
    uint32_t bits;
    memcpy(&bits, (const char *)elements + at * sizeof bits, sizeof bits);
    return bits;
  }
  default: {
    uint64_t bits;
    memcpy(&bits, (const char *)elements + at * sizeof bits, sizeof bits);
    return bits;
  }
  }
}

/* How the bits of a real type turn into a key that sorts as the numbers do. */
typedef struct ordering {
  size_t size;
  uint64_t sign;     /* 0 if the type has none */
  uint64_t infinity; /* 0 unless it is a float */
} ordering;

static ordering ordering_of(tn_dtype dtype) {
  static const uint64_t infinities[TN_DTYPE_LIMIT] = {
      [TN_FLOAT16] = 0x7c00, [TN_BFLOAT16] = 0x7f80, [TN_FLOAT32] = 0x7f800000, [TN_FLOAT64] = 0x7ff0000000000000};
  size_t size = tn_dtype_sizes[dtype];
  return (ordering){size, tn_dtype_in(dtype, TN_UNSIGNED) ? 0 : UINT64_C(1) << (8 * size - 1), infinities[dtype]};
}

/* Both zeros have one key, and every NaN the highest. */
static inline uint64_t key_at(ordering order, const void *elements, size_t at) {
  uint64_t bits = bits_at(elements, order.size, at);
  if (!order.infinity) return bits ^ order.sign;
  uint64_t magnitude = bits & ~order.sign, negate = -(uint64_t)(bits >= order.sign);
  return magnitude > order.infinity ? UINT64_MAX : order.sign + ((magnitude ^ negate) - negate);
}

typedef struct candidate {
  uint64_t key;
  size_t index;
} candidate;

/* Of equal elements, the earlier one ranks higher. */
static inline bool ranks_below(candidate a, candidate b) {
  return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

/* Puts `item` in the place of heap[at], in a heap that has the lowest candidate on top. */
static void sift_down(candidate *heap, size_t count, size_t at, candidate item) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    if (child + 1 < count) child += ranks_below(heap[child + 1], heap[child]);
    if (!ranks_below(heap[child], item)) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

/* Leaves the k highest of a row in `best`, the highest first. */
static void select_best(ordering order, const void *row, size_t length, candidate *best, size_t k) {
  for (size_t i = k; i-- > 0;) sift_down(best, k, i, (candidate){key_at(order, row, i), i});
  uint64_t lowest = best[0].key;
  for (size_t i = k; i < length; i++) {
    uint64_t key = key_at(order, row, i);
    if (TN_LIKELY(key <= lowest)) continue;
    sift_down(best, k, 0, (candidate){key, i});
    lowest = best[0].key;
  }
  for (size_t left = k - 1; left > 0; left--) {
    candidate last = best[left];
    best[left] = best[0];
    sift_down(best, left, 0, last);
  }
}

typedef struct top_k_job {
  const tn_call *call;
  size_t length, k;
  candidate *heaps; /* k for each thread */
} top_k_job;

static void select_rows(size_t begin, size_t end, size_t thread, void *user) {
  const top_k_job *job = user;
  const tn_tensor *input = job->call->inputs[0], *values = job->call->outputs[0], *indices = job->call->outputs[1];
  ordering order = ordering_of(input->dtype);
  candidate *best = job->heaps + thread * job->k;
  for (size_t i = begin; i < end; i++) {
    const char *row = (const char *)input->data + i * job->length * order.size;
    select_best(order, row, job->length, best, job->k);
    for (size_t j = 0, at = i * job->k; j < job->k; j++, at++) {
      memcpy((char *)values->data + at * order.size, row + best[j].index * order.size, order.size);
      tn_store_integer(indices->data, indices->dtype, at, best[j].index);
    }
  }
}

static tn_status check_top_k(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers k;
  TN_TRY(tn_require_rank(call, 1, 0));
  TN_TRY(tn_read_integer(call, 1, &k));
  TN_REQUIRE(call, input.rank != 0, "input must have at least one dimension");
  int64_t length = tn_shape_dim(input, -1);
  TN_REQUIRE(call, !k.is_known || (k.items[0] >= 0 && (length < 0 || k.items[0] <= length)),
             "k is %" PRId64 ", but must be from 0 to the last dimension of shape %s", k.items[0],
             TN_SHAPE_TEXT(input));
  tn_dtype index_type = tn_call_output_dtype(call, 1);
  TN_REQUIRE(call, length <= 0 || (uint64_t)length <= ordering_of(index_type).sign,
             "index_type %s cannot number the %" PRId64 " elements of a row", tn_dtype_name(index_type), length);
  tn_dims dims;
  tn_dims_copy(&dims, input);
  if (dims.rank > 0) dims.items[dims.rank - 1] = k.items[0];
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&dims)));
  return tn_call_set_shape(call, 1, tn_dims_shape(&dims));
}

/* The order is open when `sorted` is false, so the sorted one serves for both. */
static tn_status run_top_k(tn_call *call) {
  if (!call->outputs[0]->count) return TN_OK;
  top_k_job job = {call, (size_t)tn_shape_dim(call->inputs[0]->shape, -1),
                   (size_t)tn_shape_dim(call->outputs[0]->shape, -1), NULL};
  job.heaps = tn_call_memory(call, job.k, (size_t)call->scope->context->options.threads * sizeof(candidate));
  if (!job.heaps) return tn_call_status(call);
  enum { ELEMENTS_PER_TASK = 1 << 14 };
  tn_call_parallel(call, call->inputs[0]->count / job.length, ELEMENTS_PER_TASK / job.length + 1, select_rows, &job);
  return TN_OK;
}

static tn_status check_where(tn_call *call) {
  TN_REQUIRE(call, call->inputs[0]->shape.rank != 0, "input must have at least one dimension");
  return tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, call->inputs[0]->shape.rank));
}

/* An element is one or two words of `size` bytes, and is zero if they are but for a float's sign. */
typedef struct zero_test {
  size_t size, words;
  uint64_t mask;
} zero_test;

static inline bool is_nonzero(zero_test test, const void *elements, size_t at) {
  uint64_t bits = bits_at(elements, test.size, at * test.words);
  if (test.words == 2) bits |= bits_at(elements, test.size, at * 2 + 1);
  return bits & test.mask;
}

static inline __attribute__((always_inline)) tn_status list_nonzeros(tn_call *call, zero_test test) {
  const tn_tensor *input = call->inputs[0];
  const void *elements = input->data;
  int64_t found = 0;
  for (size_t i = 0; i < input->count; i++) found += is_nonzero(test, elements, i);
  int last = input->shape.rank - 1;
  int64_t *output = tn_call_allocate(call, 0, TN_SHAPE(found, input->shape.rank));
  if (!output) return tn_call_status(call);

  int64_t index[TN_MAX_RANK] = {0}, length = input->shape.dims[last];
  for (size_t row = 0; row < input->count; row += (size_t)length) {
    for (int64_t column = 0; column < length; column++) {
      if (!is_nonzero(test, elements, row + (size_t)column)) continue;
      for (int axis = 0; axis < last; axis++) *output++ = index[axis];
      *output++ = column;
    }
    for (int axis = last - 1; axis >= 0 && ++index[axis] == input->shape.dims[axis]; axis--) index[axis] = 0;
  }
  return TN_OK;
}

static tn_status run_where(tn_call *call) {
  tn_dtype dtype = call->inputs[0]->dtype;
  /* The usual type gets loops of its own. */
  if (dtype == TN_BOOL) return list_nonzeros(call, (zero_test){1, 1, UINT64_MAX});
  zero_test test = {.words = tn_dtype_in(dtype, TN_COMPLEXES) ? 2 : 1, .mask = UINT64_MAX};
  test.size = tn_dtype_size(dtype) / test.words;
  if (tn_dtype_in(dtype, TN_FLOATS | TN_COMPLEXES)) test.mask >>= 65 - 8 * test.size;
  return list_nonzeros(call, test);
}

static tn_status check_invert_permutation(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 1));
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(call->inputs[0]->shape, 0)));
}

static tn_status run_invert_permutation(tn_call *call) {
  const tn_tensor *x = call->inputs[0], *y = call->outputs[0];
  memset(y->data, -1, tn_tensor_bytes(y));
  for (size_t i = 0; i < x->count; i++) {
    int64_t place = tn_index_at(x, i);
    TN_REQUIRE(call, (uint64_t)place < x->count && tn_index_at(y, (size_t)place) < 0,
               "x[%zu] is %" PRId64 ", but x must hold each number in [0, %zu) once", i, place, x->count);
    tn_store_integer(y->data, y->dtype, (size_t)place, i);
  }
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_ARRAY_OP("TopKV2", "input: T, k: Tk", "values: T, indices: index_type",
                "sorted: bool = true, T: {reals}, Tk: {int16, indices} = int32, index_type: {int16, indices} = int32",
                check_top_k, run_top_k),
    TN_ARRAY_OP("Where", "input: T", "index: int64", "T: {numbers, bool} = bool", check_where, run_where),
    TN_ARRAY_OP("InvertPermutation", "x: T", "y: T", "T: {indices} = int32", check_invert_permutation,
                run_invert_permutation),
};

tn_status tn_register_search_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
