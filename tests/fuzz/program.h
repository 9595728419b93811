/* A short random program of any registered ops, which runs eagerly as it is made. */
#ifndef TENON_TESTS_FUZZ_PROGRAM_H
#define TENON_TESTS_FUZZ_PROGRAM_H

#include "executor/op/registry.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_STEPS = 10, MOST_STEP_INPUTS = 8, MOST_STEP_OUTPUTS = 8, MOST_VALUES = 200 };

typedef struct value {
  tn_tensor *eager;   /* NULL for an output of the step that failed */
  tn_tensor *initial; /* of a variable */
  bool is_leaf;
  /* Fusing a product changes how it rounds. `size` bounds what is added up on the way to such a value, and is 0 for an
   * exact one, or infinite where no bound on the difference is known. */
  double size;
} value;

typedef struct step {
  const tn_op *op;
  tn_attrs attrs;
  size_t input_count, inputs[MOST_STEP_INPUTS];
  size_t output_count, first_output;
} step;

typedef struct program {
  tn_scope *s;
  tn_arena arena; /* for attrs */
  size_t step_count, value_count;
  step steps[MOST_STEPS];
  value values[MOST_VALUES];
  bool last_step_fails;
} program;

/* Appends a use of `op`, after a number of tries at inputs and attrs that it takes; now and then, one that it refuses.
 */
void add_step(program *p, dice *d, const tn_op *op);

/* Whether `word` is among the words of a list such as "Add Mul". */
bool is_among(const char *word, const char *list);

#endif
