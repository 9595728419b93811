/* A short random program, which runs eagerly as it is made, and is then held against every other way to run it. */
#ifndef TENON_TESTS_FUZZ_PROGRAM_H
#define TENON_TESTS_FUZZ_PROGRAM_H

#include "executor/op/registry.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_STEPS = 64, MOST_STEP_INPUTS = 32, MOST_STEP_OUTPUTS = 16, MOST_VALUES = 256 };

typedef struct value {
  tn_tensor *eager;    /* NULL for an output of the step that failed */
  tn_tensor *initial;  /* of a variable */
  unsigned fed_one_in; /* how rarely a leaf is an input of the graph and no constant; 0 for the output of a step */
} value;

typedef struct step {
  const tn_op *op;
  tn_attrs attrs;
  size_t input_count, inputs[MOST_STEP_INPUTS];
  size_t output_count, first_output;
} step;

typedef struct program {
  tn_scope *s;
  tn_arena arena; /* for attrs and slacks */
  size_t step_count, value_count;
  step steps[MOST_STEPS];
  value values[MOST_VALUES];
  bool last_step_fails;
} program;

/* Whether one more step is sure to fit, with new leaves for all of its inputs. */
static inline bool has_room(const program *p) {
  return p->step_count < MOST_STEPS && p->value_count + MOST_STEP_INPUTS + MOST_STEP_OUTPUTS <= MOST_VALUES;
}

/* program.c: appends a use of `op`, after a number of tries at inputs and attrs that it takes; now and then, one that
 * it refuses. */
void add_step(program *p, dice *d, const tn_op *op);

/* layers.c: appends a product, or else any part of a network. One in `wildness` of its tensors has odd numbers in it.
 */
void add_layer(program *p, dice *d, bool is_product, unsigned wildness);

/* slack.c: how far rounding may move each float32 element of each value. */
typedef struct slacks {
  /* NULL where all must be the same, as 0 says of one element, down to the sign of zero. Infinite where nothing is
   * known.
   */
  const float *of[MOST_VALUES];
  size_t first_unknown; /* from this value on, not even the shapes are certain; or MOST_VALUES */
} slacks;

/* For a plan; or, given a precision, for engines. */
slacks find_slacks(program *p, const tn_precision *precision);

/* compare.c: runs the program in one other way besides a plan, or in all that concern products. */
void compare_program(program *p, dice *d, bool is_thorough);

/* What has been compared so far, so that a test can tell that it was much. */
typedef struct tally {
  size_t elements, exact, unknown, non_finite, negative_zeros, conversions, engine_runs, resized_runs;
} tally;

extern tally compared;

/* Whether `word` is among the words of a list such as "Add Mul". */
bool is_among(const char *word, const char *list);

#endif
