/* A random program gives the same results, and makes the same stateful calls in the same order, whether it runs
 * eagerly, traced, or traced and instrumented. */
#include "shared.h"

TENON_SUITE(random_programs);

enum { REGISTERS = 3, STEPS = 5, MOST_BLOCKS = 512, MOST_CALLS = 1 << 16, ROUNDS = 3 };

typedef enum action {
  ADD,
  MULTIPLY,
  TANH,
  CONSTANT,
  EFFECT,
  PURE,
  READ,
  ASSIGN,
  INCREASE,
  DECREASE,
  IF,
  WHILE,
  CALL
} action;

typedef struct step {
  action action;
  int target, a, b; /* registers; `b` also picks a variable, a constant or a number of turns */
  struct block *blocks[2];
} step;

typedef struct block {
  step steps[STEPS];
  tn_function *function; /* NULL when the program runs eagerly */
} block;

/* All that one way of running a program shows. */
typedef struct outcome {
  size_t count;
  float numbers[MOST_CALLS];
} outcome;

static block blocks[MOST_BLOCKS];
static size_t block_count;
static tn_host *effect_host, *pure_host;
static tn_tensor *variables[2];
static outcome *now;

static void note(double value) {
  cr_assert_lt(now->count, MOST_CALLS);
  now->numbers[now->count++] = (float)value;
}

static float effect(float x) {
  note(x);
  return (float)(now->count % 7) * 0.25f - 0.5f;
}

static float pure(float x) { return 0.5f - x; }

static block *random_block(int depth) {
  block *made = &blocks[block_count++];
  for (step *one = made->steps; one < made->steps + STEPS; one++) {
    *one = (step){.action = (action)random_below(depth && block_count < MOST_BLOCKS / 2 ? CALL + 1 : IF)};
    one->target = (int)random_below(REGISTERS);
    one->a = (int)random_below(REGISTERS);
    one->b = (int)random_below(REGISTERS);
    if (one > made->steps && random_below(4) == 0) { /* something for the passes to merge, or not to */
      *one = one[-1];
      continue;
    }
    if (one->action >= IF) one->blocks[0] = random_block(depth - 1);
    if (one->action == IF) one->blocks[1] = random_block(depth - 1);
  }
  return made;
}

static tn_status run_block(tn_scope *s, const block *code, tn_tensor *const *inputs, tn_tensor **r);

static tn_status run_then(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *one) {
  return run_block(s, ((step *)one)->blocks[0], inputs.items, outputs);
}

static tn_status run_else(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *one) {
  return run_block(s, ((step *)one)->blocks[1], inputs.items, outputs);
}

static tn_status has_turns_left(tn_scope *s, tn_list values, tn_tensor **outputs, void *user) {
  const step *one = user;
  if (one->a == 0) tn_host_apply(s, effect_host, TN_LIST(values.items[0]));
  outputs[0] = tn_less(s, values.items[REGISTERS], tn_tensor_scalar(s, TN_INT32, one->b));
  return TN_OK;
}

static tn_status run_turn(tn_scope *s, tn_list values, tn_tensor **outputs, void *one) {
  outputs[REGISTERS] = tn_add(s, values.items[REGISTERS], tn_tensor_scalar(s, TN_INT32, 1));
  return run_then(s, values, outputs, one);
}

static tn_value block_body(tn_scope *s, tn_values arguments, void *code) {
  tn_tensor *r[REGISTERS];
  if (run_block(s, code, TN_LIST(ARGUMENT(0), ARGUMENT(1), ARGUMENT(2)).items, r)) return NULL;
  return TUPLE(r[0], r[1], r[2]);
}

static tn_status call_block(tn_scope *s, block *code, tn_tensor **r) {
  tn_values arguments = TN_VALUES(r[0], r[1], r[2]);
  tn_value result = code->function ? tn_function_call(s, code->function, arguments) : block_body(s, arguments, code);
  for (size_t i = 0; i < REGISTERS; i++) r[i] = tn_value_as_tensor(tn_value_at(result, i));
  return result ? TN_OK : tn_error_code(s);
}

static tn_status run_control(tn_scope *s, const step *one, tn_tensor **r) {
  tn_tensor *next[REGISTERS + 1] = {0};
  tn_status status = one->action == IF ? tn_if(s, tn_less(s, r[one->a], r[one->b]), run_then, run_else, (void *)one,
                                               TN_LIST(r[0], r[1], r[2]), REGISTERS, next)
                                       : tn_while(s, has_turns_left, run_turn, (void *)one,
                                                  TN_LIST(r[0], r[1], r[2], tn_tensor_scalar(s, TN_INT32, 0)), next);
  for (size_t i = 0; i < REGISTERS; i++) r[i] = next[i];
  return status;
}

static tn_status run_step(tn_scope *s, const step *one, tn_tensor **r) {
  tn_tensor *a = r[one->a], *cell = variables[one->b % 2], *result;
  switch (one->action) {
  case ADD: result = tn_add(s, a, r[one->b]); break;
  case MULTIPLY: result = tn_multiply(s, a, tn_tanh(s, r[one->b])); break;
  case TANH: result = tn_tanh(s, a); break;
  case CONSTANT: result = tn_tensor_scalar(s, TN_FLOAT32, one->b - 0.7); break;
  case EFFECT: result = tn_host_apply(s, effect_host, TN_LIST(a)); break;
  case PURE: result = tn_host_apply(s, pure_host, TN_LIST(a)); break;
  case READ: result = tn_variable_read(s, cell); break;
  case ASSIGN: return tn_variable_assign(s, cell, a);
  case INCREASE: return tn_variable_add(s, cell, a);
  case DECREASE: return tn_variable_subtract(s, cell, a);
  case CALL: return call_block(s, one->blocks[0], r);
  default: return run_control(s, one, r);
  }
  r[one->target] = result;
  return result ? TN_OK : tn_error_code(s);
}

static tn_status run_block(tn_scope *s, const block *code, tn_tensor *const *inputs, tn_tensor **r) {
  for (size_t i = 0; i < REGISTERS; i++) r[i] = inputs[i];
  tn_status status = TN_OK;
  for (size_t i = 0; i < STEPS && !status; i++) status = run_step(s, &code->steps[i], r);
  return status;
}

static bool wants_some(const char *op_type, const char *name, UNUSED void *user) {
  unsigned sum = (unsigned char)op_type[0];
  while (*name) sum += (unsigned char)*name++;
  return sum % 3 == 0;
}

typedef enum way { EAGER, TRACED, INSTRUMENTED, PARTLY_INSTRUMENTED, WAYS } way;

static void run_program(way how, outcome *result) {
  now = result;
  now->count = 0;
  tn_scope *own = tn_scope_new(context);
  for (int i = 0; i < 2; i++) variables[i] = tn_variable_new(own, number(i), NULL);
  for (size_t i = 0; i < block_count; i++)
    blocks[i].function =
        how == EAGER ? NULL
                     : tn_function_new(own, "block", TN_NAMES("a", "b", "c"), block_body, NULL, &blocks[i], NULL);
  if (how >= INSTRUMENTED) cr_assert(tn_instrumenter_attach(own, how == INSTRUMENTED ? NULL : wants_some, NULL, NULL));
  for (int round = 0; round < ROUNDS; round++) {
    tn_tensor *r[] = {number(round - 1), number(0.3), number(0.6 - round)};
    cr_assert_eq(call_block(own, &blocks[0], r), TN_OK, "way %d: %s", how, tn_error_message(own));
    for (int i = 0; i < REGISTERS; i++) note(number_in(r[i]));
    for (int i = 0; i < 2; i++) note(number_in(tn_variable_read(own, variables[i])));
  }
  tn_scope_free(own);
}

Test(random_programs, agree_eagerly_traced_and_instrumented) {
  static outcome eager, other;
  effect_host = tn_host_new(s, "float effect(float x)", TN_CODE(effect), NULL, NULL);
  pure_host = tn_host_new(s, "stateless float pure(float x)", TN_CODE(pure), NULL, NULL);
  size_t effects = 0;
  for (unsigned seed = 1; seed <= 200; seed++) {
    seed_random(seed);
    block_count = 0;
    random_block(3);
    run_program(EAGER, &eager);
    effects += eager.count - ROUNDS * (REGISTERS + 2);
    for (way how = TRACED; how < WAYS; how++) {
      run_program(how, &other);
      cr_assert_eq(other.count, eager.count, "seed %u, way %d", seed, how);
      cr_assert_arr_eq(other.numbers, eager.numbers, eager.count * sizeof(float), "seed %u, way %d", seed, how);
    }
    tn_scope_reset(s);
  }
  cr_assert_gt(effects, 500);
}
