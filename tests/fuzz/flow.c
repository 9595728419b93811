/* First-generation control flow. The first eight bytes seed a nest of conditions and loops, written as TensorFlow 1
 * writes them; each three after that damage it. */
#include "tests/fuzz/fuzz.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/kit.h>

enum { SEED_BYTES = 8, DEPTH = 3, MOST_NODES = 2048, MOST_TERMS = 64, NONE = -1 };

typedef struct tensor {
  int node, output;
} tensor;

typedef struct node {
  const char *op;
  tensor inputs[2];
  int control, frame, value;
} node;

typedef enum term_kind { NEGATE, ADD_ONE, SUM, CHAIN, CONDITION, LOOP } term_kind;

/* A function of one number. */
typedef struct term {
  term_kind kind;
  int number; /* a threshold, or a count of turns */
  const struct term *first, *second;
} term;

typedef struct program {
  term terms[MOST_TERMS];
  node nodes[MOST_NODES];
  int term_count, node_count;
} program;

static const tensor nothing = {NONE, 0};

static const term *roll_term(program *p, dice *d, int depth) {
  term *t = &p->terms[p->term_count++];
  *t = (term){.kind = (term_kind)(depth ? roll_between(d, SUM, LOOP) : roll_between(d, NEGATE, ADD_ONE))};
  t->number = (int)roll(d, 3);
  if (depth) t->first = roll_term(p, d, depth - 1);
  if (depth) t->second = roll_term(p, d, depth - 1);
  return t;
}

static float evaluate(const term *t, float x) {
  switch (t->kind) {
  case NEGATE: return -x;
  case ADD_ONE: return x + 1;
  case SUM: return evaluate(t->first, x) + evaluate(t->second, x);
  case CHAIN: return evaluate(t->second, evaluate(t->first, x));
  case CONDITION: return evaluate(x < (float)t->number ? t->first : t->second, x);
  default:
    for (int i = 0; i < t->number; i++) x = evaluate(t->first, x);
    return x;
  }
}

static tensor add(program *p, const char *op, tensor a, tensor b) {
  p->nodes[p->node_count] = (node){op, {a, b}, NONE, 0, 0};
  return (tensor){p->node_count++, 0};
}

static tensor constant(program *p, int value, tensor beside) {
  int pivot = add(p, "Identity", beside, nothing).node;
  tensor made = add(p, "Const", nothing, nothing);
  p->nodes[made.node].control = pivot;
  p->nodes[made.node].value = value;
  return made;
}

static tensor enter(program *p, tensor x, int frame, bool is_constant) {
  tensor entered = add(p, "Enter", x, nothing);
  p->nodes[entered.node].frame = frame;
  p->nodes[entered.node].value = is_constant;
  return entered;
}

static tensor emit(program *p, const term *t, tensor x);

static tensor emit_loop(program *p, const term *t, tensor x) {
  int frame = p->node_count;
  tensor counter = add(p, "Merge", enter(p, constant(p, 0, x), frame, false), nothing);
  tensor value = add(p, "Merge", enter(p, x, frame, false), nothing);
  tensor less = add(p, "Less", counter, enter(p, constant(p, t->number, x), frame, true));
  tensor goes_on = add(p, "LoopCond", less, nothing);
  tensor counted = {add(p, "Switch", counter, goes_on).node, 1}, kept = add(p, "Switch", value, goes_on);
  tensor next = add(p, "NextIteration", add(p, "AddV2", counted, constant(p, 1, counted)), nothing);
  p->nodes[counter.node].inputs[1] = next;
  next = add(p, "NextIteration", emit(p, t->first, (tensor){kept.node, 1}), nothing);
  p->nodes[value.node].inputs[1] = next;
  return add(p, "Exit", kept, nothing);
}

static tensor emit(program *p, const term *t, tensor x) {
  if (t->kind == NEGATE) return add(p, "Neg", x, nothing);
  if (t->kind == ADD_ONE) return add(p, "AddV2", x, constant(p, 1, x));
  if (t->kind == CHAIN) return emit(p, t->second, emit(p, t->first, x));
  if (t->kind == LOOP) return emit_loop(p, t, x);
  if (t->kind == CONDITION) x = add(p, "Switch", x, add(p, "Less", x, constant(p, t->number, x)));
  tensor first = emit(p, t->first, t->kind == SUM ? x : (tensor){x.node, 1});
  return add(p, t->kind == SUM ? "AddV2" : "Merge", first, emit(p, t->second, x));
}

static void damage(program *p, const uint8_t *bytes) {
  static const char *const ops[] = {"Switch",   "Merge",    "Enter",          "Exit",      "NextIteration",
                                    "LoopCond", "Identity", "ControlTrigger", "RefSwitch", "_SwitchN"};
  node *victim = &p->nodes[bytes[1] % p->node_count];
  int other = bytes[2] % p->node_count;
  switch (bytes[0] % 8) {
  case 0:
  case 1: victim->inputs[bytes[0] % 2] = (tensor){other, bytes[0] / 8 % 2}; break;
  case 2: victim->inputs[other % 2] = nothing; break;
  case 3: victim->inputs[other % 2].output = bytes[0] / 8 % 3; break;
  case 4: victim->control = other; break;
  case 5: victim->frame = p->nodes[other].frame; break;
  case 6: victim->value = !victim->value; break;
  default: victim->op = ops[bytes[2] % (sizeof ops / sizeof *ops)];
  }
}

static void print_node(FILE *text, const node *n, int number) {
  fprintf(text, "node { name: 'n%d' op: '%s' ", number, n->op);
  for (int i = 0; i < 2; i++)
    if (n->inputs[i].node != NONE) fprintf(text, "input: 'n%d:%d' ", n->inputs[i].node, n->inputs[i].output);
  if (n->control != NONE) fprintf(text, "input: '^n%d' ", n->control);
  if (!strcmp(n->op, "Const"))
    fprintf(text, "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: %d } } } ", n->value);
  if (!strcmp(n->op, "Enter"))
    fprintf(text, "attr { key: 'frame_name' value { s: '%d' } } attr { key: 'is_constant' value { b: %s } } ", n->frame,
            n->value ? "true" : "false");
  fprintf(text, "attr { key: '%s' value { type: DT_FLOAT } } }\n",
          !strcmp(n->op, "Const") || !strcmp(n->op, "Placeholder") ? "dtype" : "T");
}

static void require_answer(tn_scope *s, tn_model *model, float x, float expected) {
  tn_graph *graph = model ? tn_model_signature(s, model, NULL) : NULL;
  tn_tensor *y = graph ? tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, x))) : NULL;
  require(y || met_limit(s), "a whole program fails: %s", tn_error_message(s));
  require(!y || tn_tensor_number(y, 0) == expected, "it gives %g, not %g", tn_tensor_number(y, 0), expected);
}

void fuzz_flow(tn_scope *s, const uint8_t *bytes, size_t length) {
  program *p = calloc(1, sizeof *p);
  char *text = NULL;
  size_t text_length = 0;
  FILE *stream = open_memstream(&text, &text_length);
  require(p && stream, "there is no memory for the program");
  dice d = dice_from(bytes, TN_MIN(length, (size_t)SEED_BYTES));
  const term *whole = roll_term(p, &d, DEPTH);
  add(p, "Identity", emit(p, whole, add(p, "Placeholder", nothing, nothing)), nothing);
  for (size_t at = SEED_BYTES; at + 3 <= length; at += 3) damage(p, bytes + at);
  for (int i = 0; i < p->node_count; i++) print_node(stream, &p->nodes[i], i);
  fclose(stream);
  float x = (float)roll_between(&d, -2, 2);
  if (length < SEED_BYTES + 3)
    require_answer(s, tn_model_parse(s, text, text_length), x, evaluate(whole, x));
  else
    fuzz_graph(s, (const uint8_t *)text, text_length);
  free(text);
  free(p);
}
