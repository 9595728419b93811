#include "ops/linalg/batch.h"
#include "executor/base/invariant.h"
#include "executor/op/call.h"
#include "executor/tensor/elements.h"
#include "ops/blas.h"
#include "ops/builtin.h"
#include "ops/math/program.h"
#include <limits.h>
#include <math.h>
#include <string.h>

enum {
  ROOM_PER_RANK = 200, /* elements, for LAPACK's blocks of columns and its vectors */
  FIXED_ROOM = 5000,   /* and for the block reflector of its QR */
  THREAD_WORK = 1 << 15,
  POLL_WORK = 1 << 25,
  CALL_WORK = 500, /* what the least matrix costs, like the two above in multiply-adds */
  MOST_ARGUMENTS = 18,
  TILE = 16
};

void tn_matrix_fill(tn_matrix a, double complex value, double complex diagonal) {
  size_t size = a.is_single ? sizeof(float) : sizeof(double) << a.is_complex;
  memset(a.at, 0, tn_matrix_index(a, 0, a.columns) * size);
  for (int j = 0; value != 0 && j < a.columns; j++)
    for (int i = 0; i < a.rows; i++) tn_matrix_set(a, i, j, value);
  for (int i = 0; i < TN_MIN(a.rows, a.columns); i++) tn_matrix_set(a, i, i, diagonal);
}

void tn_matrix_copy(tn_matrix to, tn_matrix from) {
  for (int j = 0; j < TN_MIN(to.columns, from.columns); j++)
    for (int i = 0; i < TN_MIN(to.rows, from.rows); i++) tn_matrix_set(to, i, j, tn_matrix_get(from, i, j));
}

void tn_matrix_clear_upper(tn_matrix a) {
  for (int j = 1; j < a.columns; j++)
    for (int i = 0; i < TN_MIN(j, a.rows); i++) tn_matrix_set(a, i, j, 0);
}

bool tn_matrix_is_finite(tn_matrix a) {
  size_t count = tn_matrix_index(a, 0, a.columns) << a.is_complex;
  for (size_t i = 0; i < count; i++)
    if (!isfinite(a.at[i])) return false;
  return true;
}

void *tn_problem_take(tn_problem *problem, size_t count, size_t size) {
  void *taken = problem->spare;
  problem->spare += tn_round_up(count * size, TN_ALIGNMENT);
  TN_ASSERT(problem->spare <= problem->end);
  return taken;
}

tn_matrix tn_problem_matrix(tn_problem *problem, int rows, int columns) {
  double *at = tn_problem_take(problem, (size_t)rows * (size_t)columns, sizeof(double) << problem->is_complex);
  return (tn_matrix){at, rows, columns, problem->is_complex, problem->is_single};
}

double *tn_problem_workspace(const tn_problem *problem, int *length) {
  size_t count = (size_t)(problem->end - problem->spare) / (sizeof(double) << problem->is_complex);
  *length = (int)TN_MIN(count, (size_t)INT_MAX);
  return (double *)problem->spare;
}

/* Fortran takes the length of each character argument after the others. All are 1, and a routine ignores those that it
 * does not have. */
void tn_lapack_call(void *routine, size_t count, const void *const *arguments) {
  typedef uintptr_t word;
  word a[MOST_ARGUMENTS];
  for (size_t i = 0; i < MOST_ARGUMENTS; i++) a[i] = i < count ? (word)arguments[i] : 1;
  ((void (*)(word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word,
             word))routine)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
                            a[14], a[15], a[16], a[17]);
}

tn_status tn_read_matrices(tn_call *call, size_t input, tn_matrices *found) {
  tn_shape shape = tn_input_shape(call, input);
  TN_TRY(tn_require_ranks(call, input, 2, TN_MAX_RANK));
  *found = (tn_matrices){shape, tn_shape_dim(shape, -2), tn_shape_dim(shape, -1)};
  if (shape.rank >= 0) found->batch.rank -= 2;
  return TN_OK;
}

tn_status tn_read_squares(tn_call *call, size_t input, tn_matrices *found) {
  TN_TRY(tn_read_matrices(call, input, found));
  TN_REQUIRE(call, !tn_dims_differ(found->rows, found->columns), "%s has shape %s, but its matrices must be square",
             TN_INPUT_NAME(call, input), TN_SHAPE_TEXT(tn_input_shape(call, input)));
  found->rows = found->columns = TN_MAX(found->rows, found->columns);
  return TN_OK;
}

bool tn_has_small_matrices(const tn_call *call, int most) {
  return tn_dtype_in(tn_tensor_dtype(tn_input(call, 0)), TN_FLOATS) &&
         tn_shape_dim(tn_input_shape(call, 0), -1) <= most;
}

tn_status tn_set_batch_shape(tn_call *call, size_t output, tn_shape batch, tn_shape item) {
  if (batch.rank < 0) return TN_OK;
  tn_dims dims;
  tn_dims_copy(&dims, batch);
  tn_dims_append(&dims, item, 0, item.rank);
  return tn_call_set_shape(call, output, tn_dims_shape(&dims));
}

tn_status tn_check_squares(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_squares(call, 0, &a));
  return tn_set_batch_shape(call, 0, a.batch, TN_SHAPE(a.rows, a.rows));
}

/* An input or output. */
typedef struct operand {
  char *data;
  tn_dtype dtype;
  tn_shape batch;
  int rows, columns;
  size_t bytes; /* of one matrix */
} operand;

typedef struct failure {
  size_t item;
  const char *reason;
} failure;

typedef struct job {
  tn_problem problem;
  operand in[TN_MOST_MATRICES], out[TN_MOST_MATRICES];
  size_t output_count, first_item, room;
  char *rooms;       /* one for each thread */
  failure *failures; /* likewise: its earliest */
} job;

static inline double complex element_at(const void *data, tn_dtype dtype, size_t at) {
  switch (dtype) {
  case TN_FLOAT32: return ((const float *)data)[at];
  case TN_FLOAT64: return ((const double *)data)[at];
  case TN_COMPLEX64: return ((const float complex *)data)[at];
  case TN_COMPLEX128: return ((const double complex *)data)[at];
  case TN_FLOAT16: return tn_float16_to_float(((const uint16_t *)data)[at]);
  default: return tn_bfloat16_to_float(((const uint16_t *)data)[at]);
  }
}

static inline void set_element(void *data, tn_dtype dtype, size_t at, double complex value) {
  switch (dtype) {
  case TN_COMPLEX64: ((float complex *)data)[at] = (float complex)value; break;
  case TN_COMPLEX128: ((double complex *)data)[at] = value; break;
  default: tn_store_real(data, dtype, at, creal(value));
  }
}

/* Between a tensor's rows and a matrix's columns, a few rows at a time, so that both stay in the cache. */
static inline __attribute__((always_inline)) void move_as(void *data, tn_dtype dtype, tn_matrix a, bool is_loading) {
  for (int top = 0; top < a.rows; top += TN_MIN(TILE, a.rows - top))
    for (int j = 0; j < a.columns; j++)
      for (int i = top; i < top + TN_MIN(TILE, a.rows - top); i++) {
        size_t at = (size_t)i * (size_t)a.columns + (size_t)j;
        if (is_loading)
          tn_matrix_set(a, i, j, element_at(data, dtype, at));
        else
          set_element(data, dtype, at, tn_matrix_get(a, i, j));
      }
}

static inline __attribute__((always_inline)) void move(const operand *tensor, size_t item, tn_matrix a,
                                                       bool is_loading) {
  char *data = tensor->data + item * tensor->bytes;
  if (a.is_single)
    move_as(data, TN_FLOAT32, (tn_matrix){a.at, a.rows, a.columns, false, true}, is_loading);
  else if (!a.is_complex && tensor->dtype == TN_FLOAT32)
    move_as(data, TN_FLOAT32, (tn_matrix){a.at, a.rows, a.columns, false, false}, is_loading);
  else if (!a.is_complex && tensor->dtype == TN_FLOAT64)
    move_as(data, TN_FLOAT64, (tn_matrix){a.at, a.rows, a.columns, false, false}, is_loading);
  else
    move_as(data, tensor->dtype, a, is_loading);
}

static const char *solve_item(const job *work, tn_problem *problem, size_t item) {
  for (size_t i = 0; i < problem->method->matrices; i++) {
    const operand *input = &work->in[i];
    problem->in[i] = tn_problem_matrix(problem, input->rows, input->columns);
    move(input, tn_broadcast_source(input->batch, work->out[0].batch, item), problem->in[i], true);
  }
  for (size_t i = 0; i < work->output_count; i++)
    problem->out[i] = tn_problem_matrix(problem, work->out[i].rows, work->out[i].columns);
  const char *reason = problem->method->solve(problem);
  for (size_t i = 0; !reason && i < work->output_count; i++) {
    const operand *output = &work->out[i];
    bool is_index = output->dtype == TN_INT32 || output->dtype == TN_INT64;
    for (int j = 0; is_index && j < output->columns; j++)
      tn_store_integer(output->data + item * output->bytes, output->dtype, (size_t)j,
                       (uint64_t)creal(tn_matrix_get(problem->out[i], 0, j)));
    if (!is_index && output->bytes) move(output, item, problem->out[i], false);
  }
  return reason;
}

static void solve_items(size_t begin, size_t end, size_t thread, void *user) {
  const job *work = user;
  tn_problem problem = work->problem;
  int entered = problem.routines[0] ? tn_blas_enter() : 0;
  for (size_t item = work->first_item + begin; item < work->first_item + end; item++) {
    problem.spare = work->rooms + thread * work->room;
    problem.end = problem.spare + work->room;
    const char *reason = solve_item(work, &problem, item);
    failure *earliest = &work->failures[thread];
    if (reason && (!earliest->reason || item < earliest->item)) *earliest = (failure){item, reason};
  }
  if (problem.routines[0]) tn_blas_leave(entered);
}

static tn_status describe(tn_call *call, const tn_tensor *tensor, int batch_rank, operand *found) {
  tn_shape shape = tn_tensor_shape(tensor);
  int item_rank = shape.rank - batch_rank;
  int64_t rows = item_rank == 2 ? tn_shape_dim(shape, -2) : 1, columns = item_rank ? tn_shape_dim(shape, -1) : 1;
  if (item_rank <= 0 && !tn_tensor_count(tensor)) columns = 0; /* an output that was not asked for */
  if (TN_MAX(rows, columns) > INT_MAX / 2 || rows * columns > INT_MAX / 16)
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the matrices of shape %s are too large: LAPACK counts in 32 bits",
                        TN_SHAPE_TEXT(shape));
  tn_dtype dtype = tn_tensor_dtype(tensor);
  *found = (operand){(char *)tn_tensor_data(tensor),
                     dtype,
                     {batch_rank, shape.dims},
                     (int)rows,
                     (int)columns,
                     (size_t)(rows * columns) * tn_dtype_size(dtype)};
  return TN_OK;
}

static size_t room_for(const operand *a) {
  return (size_t)a->rows * (size_t)a->columns + 4 * ((size_t)a->rows + (size_t)a->columns);
}

/* Finds the operands, the routines and the room for one item. */
static tn_status set_up(tn_call *call, int batch_rank, job *work) {
  tn_problem *problem = &work->problem;
  const tn_method *method = problem->method;
  size_t elements = FIXED_ROOM;
  for (size_t i = 0; i < method->matrices; i++) {
    TN_TRY(describe(call, tn_input(call, i), tn_input_shape(call, i).rank - 2, &work->in[i]));
    elements += room_for(&work->in[i]) * (i ? 2 : 1 + (size_t)method->copies);
  }
  for (size_t i = 0; i < work->output_count; i++) {
    TN_TRY(describe(call, call->outputs[i], batch_rank, &work->out[i]));
    elements += 2 * room_for(&work->out[i]);
  }
  elements += ROOM_PER_RANK * (size_t)TN_MIN(work->in[0].rows, work->in[0].columns);
  work->room = tn_round_up(elements * (sizeof(double) << problem->is_complex), TN_ALIGNMENT);
  const char *const *names = problem->is_complex ? method->complex_routines : method->real_routines;
  problem->is_single = problem->dtype == TN_FLOAT32 && method->single_routines[0];
  if (problem->is_single) names = method->single_routines;
  for (size_t i = 0; i < TN_MOST_ROUTINES && names[i]; i++) {
    problem->routines[i] = tn_blas_find(call, names[i]);
    if (!problem->routines[i]) return tn_call_status(call);
  }
  return TN_OK;
}

static tn_status report(tn_call *call, const job *work, size_t threads) {
  failure earliest = {SIZE_MAX, NULL};
  for (size_t i = 0; i < threads; i++)
    if (work->failures[i].reason && work->failures[i].item < earliest.item) earliest = work->failures[i];
  if (!earliest.reason) return TN_OK;
  if (!work->out[0].batch.rank) return tn_call_fail(call, TN_INVALID_ARGUMENT, "the matrix %s", earliest.reason);
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "matrix %zu of the batch %s", earliest.item, earliest.reason);
}

tn_status tn_linalg_run(tn_call *call, const tn_method *method, int item_rank, const void *settings) {
  tn_dtype dtype = tn_tensor_dtype(tn_input(call, 0));
  job work = {
      .problem = {method, settings, dtype, .is_complex = method->is_complex || tn_dtype_in(dtype, TN_COMPLEXES)},
      .output_count = tn_call_output_count(call)};
  bool is_empty = true;
  for (size_t i = 0; i < work.output_count; i++) is_empty &= !tn_tensor_count(call->outputs[i]);
  if (is_empty) return TN_OK;
  tn_shape first = tn_tensor_shape(call->outputs[0]);
  TN_TRY(set_up(call, first.rank - item_rank, &work));

  size_t items = (size_t)tn_dims_product(first, 0, first.rank - item_rank);
  size_t side = (size_t)TN_MIN(work.in[0].rows, work.in[0].columns);
  size_t cost = CALL_WORK + (room_for(&work.in[0]) + room_for(&work.out[0])) * (side + 1);
  size_t grain = THREAD_WORK / cost + 1;
  bool splits = items >= 2 * grain && !(work.problem.routines[0] && tn_blas_has_threads());
  size_t threads = splits ? (size_t)tn_call_options(call)->threads : 1;
  work.rooms = tn_call_memory(call, threads, work.room);
  work.failures = work.rooms ? tn_call_memory(call, threads, sizeof(failure)) : NULL;
  if (!work.failures) return tn_call_status(call);
  for (size_t i = 0; i < threads; i++) work.failures[i] = (failure){0, NULL};
  for (size_t count = 0; work.first_item < items; work.first_item += count) {
    count = TN_MIN(items - work.first_item, threads * (POLL_WORK / cost + 1));
    TN_TRY(tn_call_poll(call));
    if (splits)
      tn_call_parallel(call, count, grain, solve_items, &work);
    else
      solve_items(0, count, 0, &work);
    TN_TRY(report(call, &work, threads));
  }
  return TN_OK;
}

tn_status tn_register_linalg_ops(tn_scope *s) {
  TN_TRY(tn_register_diagonal_ops(s));
  TN_TRY(tn_register_factor_ops(s));
  TN_TRY(tn_register_matrix_function_ops(s));
  TN_TRY(tn_register_solve_ops(s));
  return tn_register_spectrum_ops(s);
}
