/* The one broadcast loop. A program is a short list of elementwise steps over inputs that broadcast to one shape. It
 * runs block by block, so that what passes between steps stays in the nearest cache. A lone op, an op that computes in
 * a wider type, a cast and a fused chain are all programs. */
#ifndef TENON_OPS_MATH_PROGRAM_H
#define TENON_OPS_MATH_PROGRAM_H

#include "executor/op/call.h"
#include "ops/math/loops.h"

enum { TN_PROGRAM_INPUTS = 16, TN_PROGRAM_STEPS = 24, TN_PROGRAM_VALUES = TN_PROGRAM_INPUTS + TN_PROGRAM_STEPS };

/* Work, in elements of a cheap loop, below which another thread does not pay. */
enum { TN_MATH_GRAIN = 1 << 16 };

typedef struct tn_program_step {
  tn_loop loop;
  double constant;
  uint8_t arity, operands[3], repeats;
} tn_program_step;

/* Values are numbered: first the inputs, then the result of each step. The last one is the output. */
typedef struct tn_program_value {
  uint8_t dtype, size;
  uint8_t buffer;   /* of a result, or of an input that is expanded */
  bool is_repeated; /* one element serves a whole block */
  bool is_expanded; /* an input whose elements are copied into the order of the output's */
} tn_program_value;

typedef struct tn_program {
  const tn_context *context;
  size_t input_count, step_count;
  size_t cost; /* of one element, in cheap steps */
  tn_program_value values[TN_PROGRAM_VALUES];
  tn_program_step steps[TN_PROGRAM_STEPS];

  /* The output's axes, innermost first, merged where no input tells them apart. A block is `chunk` positions of axis
   * `split`, each with the `tile` elements of the axes before it. */
  size_t rank, split, chunk, tile, block_count, buffer_bytes;
  size_t *dims, *strides; /* strides[input * rank + axis], in elements; 0 where the input is broadcast */
} tn_program;

/* The shape that these broadcast to, as far as it is known; false if they do not. */
bool tn_broadcast_shapes(const tn_shape *shapes, size_t count, int64_t dims[TN_MAX_RANK], tn_shape *result);

/* The element of a known shape `own` that broadcasting brings to element `at` of `whole`. */
size_t tn_broadcast_source(tn_shape own, tn_shape whole, size_t at);

/* Whether a value that broadcasts to `shape` fills its last axes, and is repeated along the others alone. */
bool tn_fills_last_axes(const tn_tensor *value, tn_shape shape);

/* For `check`: makes the call's params a program over its first `input_count` inputs, with no steps yet; or NULL. */
tn_program *tn_program_start(tn_call *call, size_t input_count);

/* Each appends steps and returns the value that they give. */
size_t tn_program_append(tn_program *program, tn_loop loop, tn_dtype result, size_t arity, const size_t *operands,
                         double constant);
size_t tn_program_cast(tn_program *program, size_t value, tn_dtype to);

/* Lays out the blocks for inputs of known `shapes`, which broadcast to `shape`. */
tn_status tn_program_finish(tn_call *call, tn_program *program, const tn_shape *shapes, tn_shape shape);

/* Runs the call's program. False if an element has no result. */
bool tn_program_run(const tn_call *call, const void *const *inputs, void *out);

/* Runs it on the call's own inputs. */
bool tn_program_run_call(const tn_call *call, void *out);

#endif
