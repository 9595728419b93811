/* Every op, in short programs: what runs eagerly must trace with less known of the shapes, to shapes that cover the
 * real ones, and give the same results in a plan, under a callback, and after it is saved or converted. An input is
 * four bytes that seed how the program is traced, then four for each step. FUZZ_SHOW=1 prints the program. */
#include "executor/base/context.h"
#include "executor/tensor/tensor.h"
#include "tests/fuzz/program.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SEED_BYTES = 4 };

typedef enum wrapping { UNWRAPPED, IN_CALL, IN_IF, IN_WHILE, WRAPPINGS } wrapping;

typedef struct tracing {
  const program *p;
  wrapping wrapping;
  size_t begin, end; /* the steps that are wrapped */
  int turns;
  size_t fed_count, fetched_count, fed[MOST_VALUES], fetched[MOST_VALUES];
  tn_tensor *inputs[MOST_VALUES], *specs[MOST_VALUES];
  tn_tensor *traced[MOST_VALUES];
  bool is_uncertain; /* rounding may change what some step does */
} tracing;

static const tn_op *pick_op(const tn_context *context, const uint8_t *bytes) {
  static const char *const fusible[] = {"Conv2D",
                                        "DepthwiseConv2dNative",
                                        "MatMul",
                                        "BatchMatMulV2",
                                        "BiasAdd",
                                        "AddV2",
                                        "Mul",
                                        "FusedBatchNormV3",
                                        "Relu",
                                        "Relu6",
                                        "LeakyRelu",
                                        "Sub",
                                        "Reshape",
                                        "SpaceToBatchND",
                                        "BatchToSpaceND",
                                        "Pad",
                                        "Maximum",
                                        "Minimum",
                                        "Sigmoid",
                                        "Tanh",
                                        "Neg",
                                        "Shape",
                                        "Pack",
                                        "StridedSlice",
                                        "Identity"};
  size_t number = bytes[0] | (size_t)(bytes[1] & 63) << 8;
  if (bytes[1] & 64) return tn_registry_find(context, fusible[number % TN_COUNT_OF(fusible)]);
  return context->ops.items[number % context->ops.count];
}

static void show(const tracing *t) {
  const program *p = t->p;
  for (size_t i = 0; i < p->value_count; i++) {
    const tn_tensor *eager = p->values[i].eager;
    const char *text = eager ? tn_tensor_format(p->s, eager, 16) : "refused";
    fprintf(stderr, "v%zu: %s %s %s\n", i, tn_dtype_name(tn_tensor_dtype(eager)), TN_SHAPE_TEXT(tn_tensor_shape(eager)),
            text ? text : "");
  }
  for (const step *at = p->steps; at < p->steps + p->step_count; at++) {
    fprintf(stderr, "v%zu = %s", at->first_output, at->op->def.name);
    for (size_t i = 0; i < at->input_count; i++) fprintf(stderr, " v%zu", at->inputs[i]);
    for (size_t i = 0; i < at->attrs.count; i++) fprintf(stderr, " %s", at->attrs.items[i].name);
    fputc('\n', stderr);
  }
  for (size_t i = 0; i < t->fed_count; i++)
    fprintf(stderr, "v%zu is fed as %s\n", t->fed[i], TN_SHAPE_TEXT(tn_tensor_shape(t->specs[i])));
  fprintf(stderr, "wrapping %d from step %zu to %zu\n", (int)t->wrapping, t->begin, t->end);
}

static tn_status issue_steps(tn_scope *s, tracing *t, size_t begin, size_t end) {
  for (const step *at = t->p->steps + begin; at < t->p->steps + end; at++) {
    tn_tensor *inputs[MOST_STEP_INPUTS], **outputs = t->traced + at->first_output;
    for (size_t i = 0; i < at->input_count; i++) inputs[i] = t->traced[at->inputs[i]];
    TN_TRY(tn_op_call(s, at->op->def.name, (tn_list){at->input_count, inputs}, at->attrs, at->output_count, outputs));
    for (size_t i = 0; i < at->output_count && !t->is_uncertain; i++) {
      const tn_tensor *eager = t->p->values[at->first_output + i].eager;
      require(!eager || fits_spec(eager, outputs[i]), "%s infers %s for an output of shape %s", at->op->def.name,
              TN_SHAPE_TEXT(outputs[i]->shape), TN_SHAPE_TEXT(eager->shape));
    }
  }
  return TN_OK;
}

/* Lists the values that the wrapped steps make. */
static size_t list_wrapped(const tracing *t, size_t *numbers) {
  size_t count = 0;
  for (const step *at = t->p->steps + t->begin; at < t->p->steps + t->end; at++)
    for (size_t i = 0; i < at->output_count; i++) numbers[count++] = at->first_output + i;
  return count;
}

static tn_status wrapped_body(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  tracing inner = *(const tracing *)user;
  for (size_t i = 0, taken = 0; inner.wrapping == IN_CALL && i < inner.p->value_count; i++)
    if (inner.traced[i]) inner.traced[i] = inputs.items[taken++];
  TN_TRY(issue_steps(s, &inner, inner.begin, inner.end));
  size_t numbers[MOST_VALUES], count = list_wrapped(&inner, numbers);
  for (size_t i = 0; i < count; i++) outputs[i] = inner.traced[numbers[i]];
  if (inner.wrapping == IN_WHILE) outputs[count] = tn_add(s, inputs.items[count], tn_tensor_scalar(s, TN_INT32, 1));
  return TN_OK;
}

static tn_status has_turns_left(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *turns = tn_tensor_scalar(s, TN_INT32, ((const tracing *)user)->turns);
  outputs[0] = tn_op_apply(s, "Less", TN_LIST(inputs.items[inputs.count - 1], turns), TN_NO_ATTRS);
  return TN_OK;
}

static tn_status issue_wrapped(tn_scope *s, tracing *t, tn_tensor *condition) {
  if (t->wrapping == UNWRAPPED) return issue_steps(s, t, t->begin, t->end);
  size_t numbers[MOST_VALUES], count = list_wrapped(t, numbers), given = 0;
  tn_tensor *inputs[MOST_VALUES], *outputs[MOST_VALUES];
  if (t->wrapping == IN_CALL) {
    for (size_t i = 0; i < t->p->value_count; i++)
      if (t->traced[i]) inputs[given++] = t->traced[i];
    const tn_graph *graph = tn_graph_trace(s, "inner", wrapped_body, t, (tn_list){given, inputs}, count);
    TN_TRY(tn_graph_call(s, graph, (tn_list){given, inputs}, count, outputs));
  } else if (t->wrapping == IN_IF) {
    TN_TRY(tn_if(s, condition, wrapped_body, wrapped_body, t, TN_NO_TENSORS, count, outputs));
  } else {
    for (; given < count; given++) {
      tn_tensor *eager = t->p->values[numbers[given]].eager;
      bool is_opaque = eager->dtype == TN_RESOURCE || eager->dtype == TN_VARIANT;
      tn_shape shape = t->turns > 2 ? TN_SCALAR : eager->shape;
      inputs[given] = is_opaque ? eager : tn_tensor_copy(s, eager->dtype, shape, NULL);
    }
    inputs[given++] = tn_tensor_scalar(s, TN_INT32, 0);
    TN_TRY(tn_while(s, has_turns_left, wrapped_body, t, (tn_list){given, inputs}, outputs));
  }
  for (size_t i = 0; i < count; i++) t->traced[numbers[i]] = outputs[i];
  return TN_OK;
}

static tn_status whole_body(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  tracing *t = user;
  for (size_t i = 0; i < t->p->value_count; i++) t->traced[i] = t->p->values[i].is_leaf ? t->p->values[i].eager : NULL;
  for (size_t i = 0; i < t->fed_count; i++) t->traced[t->fed[i]] = inputs.items[i];
  TN_TRY(issue_steps(s, t, 0, t->begin));
  TN_TRY(issue_wrapped(s, t, inputs.items[t->fed_count]));
  TN_TRY(issue_steps(s, t, t->end, t->p->step_count));
  for (size_t i = 0; i < t->fetched_count; i++) outputs[i] = t->traced[t->fetched[i]];
  return TN_OK;
}

static void roll_tracing(tracing *t, dice *d) {
  const program *p = t->p;
  bool has_variables = false;
  for (size_t i = 0; i < p->value_count; i++) {
    const value *v = &p->values[i];
    has_variables |= v->initial != NULL;
    t->is_uncertain |= isinf(v->size);
    if (i >= p->steps[p->step_count - 1].first_output || one_in(d, 8)) t->fetched[t->fetched_count++] = i;
    if (!v->is_leaf || v->initial || (i && one_in(d, 2))) continue;
    t->inputs[t->fed_count] = v->eager;
    t->specs[t->fed_count] = roll_spec(p->s, d, v->eager);
    t->fed[t->fed_count++] = i;
  }
  t->inputs[t->fed_count] = t->specs[t->fed_count] = tn_tensor_scalar(p->s, TN_BOOL, one_in(d, 2));
  t->end = roll(d, p->step_count - p->last_step_fails + 1);
  t->begin = roll(d, t->end);
  t->wrapping = one_in(d, 2) ? UNWRAPPED : (wrapping)roll(d, WRAPPINGS);
  t->turns = has_variables ? 1 : (int)roll_between(d, 1, 3);
}

static void reset_variables(const program *p) {
  for (size_t i = 0; i < p->value_count; i++)
    if (p->values[i].initial) tn_variable_assign(p->s, p->values[i].eager, p->values[i].initial);
}

/* Returns whether the graph is there and no limit was met. */
static bool check_outcome(const tracing *t, bool succeeded, const char *manner) {
  const program *p = t->p;
  if (went_well(p->s, succeeded)) return true;
  require(p->last_step_fails || t->is_uncertain || met_limit(p->s), "what ran eagerly fails %s: %s", manner,
          tn_error_message(p->s));
  return false;
}

static void check_output(const tracing *t, size_t output, const tn_tensor *got, const char *manner) {
  const value *expected = &t->p->values[t->fetched[output]];
  touch_tensor(got);
  require(t->is_uncertain || tensors_agree(got, expected->eager, expected->size * 1e-4), "v%zu differs %s:\n%s",
          t->fetched[output], manner, tn_tensor_format(t->p->s, got, 16));
}

static void run_and_compare(const tracing *t, const tn_graph *graph, const char *manner) {
  tn_tensor *outputs[MOST_VALUES];
  reset_variables(t->p);
  tn_status status = tn_graph_call(t->p->s, graph, (tn_list){t->fed_count + 1, t->inputs}, t->fetched_count, outputs);
  if (!check_outcome(t, status == TN_OK, manner)) return;
  require(!t->p->last_step_fails || t->is_uncertain, "what fails eagerly runs %s", manner);
  for (size_t i = 0; i < t->fetched_count && !t->p->last_step_fails; i++) check_output(t, i, outputs[i], manner);
}

static void run_into_buffers(const tracing *t, const tn_graph *graph) {
  tn_scope *s = t->p->s;
  tn_buffer buffers[MOST_VALUES] = {{0}};
  for (size_t i = 0; i < t->fetched_count; i++)
    if (!tn_dtype_in(tn_tensor_dtype(t->p->values[t->fetched[i]].eager), TN_PLAIN)) return;
  for (size_t i = 0; i < t->fetched_count; i++) {
    size_t bytes = tn_tensor_bytes(t->p->values[t->fetched[i]].eager);
    buffers[i] = (tn_buffer){bytes, malloc(bytes + !bytes)};
  }
  reset_variables(t->p);
  tn_status status = tn_graph_call_into(s, graph, (tn_list){t->fed_count + 1, t->inputs}, t->fetched_count, buffers);
  bool has_run = check_outcome(t, status == TN_OK, "into buffers");
  for (size_t i = 0; i < t->fetched_count; i++) {
    const tn_tensor *eager = t->p->values[t->fetched[i]].eager;
    const tn_tensor *got = has_run ? tn_tensor_copy(s, eager->dtype, eager->shape, buffers[i].data) : NULL;
    if (got) check_output(t, i, got, "in a buffer");
    free(buffers[i].data);
  }
}

static tn_status touch_outputs(const tn_event *event, void *user) {
  (void)user;
  tn_list outputs = tn_event_outputs(event);
  for (size_t i = 0; i < outputs.count; i++) touch_tensor(outputs.items[i]);
  return TN_OK;
}

static void run_watched(const tracing *t, const tn_graph *graph, dice *d) {
  tn_callback callback = {.size = sizeof callback, .flags = (unsigned)roll(d, 8), .after = touch_outputs};
  tn_watcher *watcher = tn_callback_add(t->p->s, &callback);
  run_and_compare(t, graph, "under a callback");
  tn_callback_remove(t->p->s, watcher);
}

/* Not every graph can be saved: a list is no constant that a file can hold. */
static void run_saved(const tracing *t, const tn_graph *graph) {
  tn_scope *s = t->p->s;
  reset_variables(t->p);
  const tn_tensor *saved = tn_graph_serialize(s, graph);
  if (!went_well(s, saved) || !t->fetched_count) return;
  const tn_string *bytes = tn_tensor_data(saved);
  graph = tn_model_signature(s, tn_model_parse(s, bytes->bytes, bytes->length), NULL);
  if (check_outcome(t, graph, "to load")) run_and_compare(t, graph, "when saved and loaded");
}

static void trace_and_run(const program *p, dice *d) {
  tracing t = {.p = p};
  roll_tracing(&t, d);
  if (getenv("FUZZ_SHOW")) show(&t);
  reset_variables(p);
  tn_graph *graph =
      tn_graph_trace(p->s, "fuzzed", whole_body, &t, (tn_list){t.fed_count + 1, t.specs}, t.fetched_count);
  if (!check_outcome(&t, graph, "to trace")) return;
  run_and_compare(&t, graph, "in a plan");
  switch (roll(d, 5)) {
  case 0: run_into_buffers(&t, graph); break;
  case 1: run_watched(&t, graph, d); break;
  case 2: run_saved(&t, graph); break;
  case 3:
    graph = tn_graph_convert(p->s, graph, NULL, NULL);
    if (check_outcome(&t, graph, "to convert")) run_and_compare(&t, graph, "when converted");
    break;
  default: run_and_compare(&t, graph, "in a warm plan"); break;
  }
}

void fuzz_ops(tn_scope *s, const uint8_t *bytes, size_t length) {
  program p = {.s = s};
  for (size_t at = SEED_BYTES; at + SEED_BYTES <= length && at <= MOST_STEPS * SEED_BYTES && !p.last_step_fails;
       at += SEED_BYTES) {
    dice d = dice_from(bytes + at, SEED_BYTES);
    add_step(&p, &d, pick_op(s->context, bytes + at));
  }
  if (p.step_count) {
    dice d = dice_from(bytes, SEED_BYTES);
    trace_and_run(&p, &d);
  }
  tn_arena_free(s->context, &p.arena);
}
