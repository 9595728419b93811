/* What runs eagerly must trace with less known of the shapes, to shapes that cover the real ones, and give the same
 * results in a plan, under a callback, when it is saved, on threads, in engines, and again for other shapes.
 * FUZZ_SHOW=1 prints the program. */
#include "executor/base/context.h"
#include "executor/tensor/tensor.h"
#include "tests/fuzz/program.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tally compared;

typedef enum wrapping { UNWRAPPED, IN_CALL, IN_IF, IN_WHILE, WRAPPINGS } wrapping;

typedef struct tracing {
  program *p;
  wrapping wrapping;
  size_t begin, end; /* the steps that are wrapped */
  int turns;
  size_t fed_count, fetched_count, fed[MOST_VALUES], fetched[MOST_VALUES];
  tn_tensor *inputs[MOST_VALUES], *specs[MOST_VALUES];
  tn_tensor *traced[MOST_VALUES];
  slacks slacks; /* for the way of running in hand */
} tracing;

/* Whether rounding may change what some step does, and so its shapes or whether it fails. */
static bool is_uncertain(const tracing *t) { return t->slacks.first_unknown < MOST_VALUES; }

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
    for (size_t i = 0; i < at->output_count && at->first_output < t->slacks.first_unknown; i++) {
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
  for (size_t i = 0; i < t->p->value_count; i++)
    t->traced[i] = t->p->values[i].fed_one_in ? t->p->values[i].eager : NULL;
  for (size_t i = 0; i < t->fed_count; i++) t->traced[t->fed[i]] = inputs.items[i];
  TN_TRY(issue_steps(s, t, 0, t->begin));
  TN_TRY(issue_wrapped(s, t, inputs.items[t->fed_count]));
  TN_TRY(issue_steps(s, t, t->end, t->p->step_count));
  for (size_t i = 0; i < t->fetched_count; i++) outputs[i] = t->traced[t->fetched[i]];
  return TN_OK;
}

/* The input of a network mostly has its channels fixed, and nothing else. */
static tn_tensor *spec_for(tn_scope *s, dice *d, const value *leaf) {
  if (leaf->fed_one_in > 1 || one_in(d, 3)) return roll_spec(s, d, leaf->eager);
  int64_t dims[TN_MAX_RANK];
  tn_shape shape = leaf->eager->shape;
  for (int i = 0; i < shape.rank; i++) dims[i] = i + 1 < shape.rank ? TN_UNKNOWN : shape.dims[i];
  return tn_tensor_spec(s, leaf->eager->dtype, (tn_shape){shape.rank, dims}, NULL);
}

static void roll_tracing(tracing *t, dice *d) {
  const program *p = t->p;
  bool has_variables = false, fetches_more = one_in(d, 2);
  for (size_t i = 0; i < p->value_count; i++) {
    const value *v = &p->values[i];
    has_variables |= v->initial != NULL;
    if (i >= p->steps[p->step_count - 1].first_output || (fetches_more && one_in(d, 6)))
      t->fetched[t->fetched_count++] = i;
    if (!v->fed_one_in || v->initial || (i && !one_in(d, v->fed_one_in))) continue;
    t->inputs[t->fed_count] = v->eager;
    t->specs[t->fed_count] = spec_for(p->s, d, v);
    t->fed[t->fed_count++] = i;
  }
  t->inputs[t->fed_count] = t->specs[t->fed_count] = tn_tensor_scalar(p->s, TN_BOOL, one_in(d, 2));
  t->end = roll(d, p->step_count - p->last_step_fails + 1);
  t->begin = roll(d, t->end);
  t->wrapping = one_in(d, 3) ? (wrapping)roll(d, WRAPPINGS) : UNWRAPPED;
  t->turns = has_variables ? 1 : (int)roll_between(d, 1, 3);
}

static void reset_variables(const program *p) {
  for (size_t i = 0; i < p->value_count; i++)
    if (p->values[i].initial) tn_variable_assign(p->s, p->values[i].eager, p->values[i].initial);
}

/* Returns whether the graph is there and no limit was met. */
static bool check_outcome(const tracing *t, tn_scope *s, bool succeeded, const char *manner) {
  if (went_well(s, succeeded)) return true;
  require(t->p->last_step_fails || is_uncertain(t) || met_limit(s), "what ran eagerly fails %s: %s", manner,
          tn_error_message(s));
  return false;
}

static void check_floats(const tracing *t, size_t number, const float *got, const char *manner) {
  const tn_tensor *eager = t->p->values[number].eager;
  for (size_t i = 0; i < eager->count; i++) {
    float expected = ((const float *)eager->data)[i], slack = t->slacks.of[number] ? t->slacks.of[number][i] : 0;
    compared.elements++;
    compared.unknown += isinf(slack) != 0;
    compared.exact += !slack;
    compared.non_finite += !slack && !isfinite(expected);
    compared.negative_zeros += !slack && !expected && signbit(expected);
    bool agrees = slack ? isinf(slack) || fabsf(got[i] - expected) <= slack : numbers_agree(got[i], expected);
    require(agrees, "element %zu of v%zu is %.9g %s, but %.9g op by op, give or take %g", i, number, got[i], manner,
            expected, slack);
  }
}

static void check_output(const tracing *t, size_t output, const tn_tensor *got, const char *manner) {
  size_t number = t->fetched[output];
  const tn_tensor *expected = t->p->values[number].eager;
  touch_tensor(got);
  if (number >= t->slacks.first_unknown) return;
  if (got->dtype == TN_FLOAT32 && fits_spec(got, expected))
    check_floats(t, number, got->data, manner);
  else
    require(tensors_agree(got, expected), "v%zu differs %s:\n%s", number, manner, tn_tensor_format(t->p->s, got, 16));
}

static tn_list inputs_of(const tracing *t) { return (tn_list){t->fed_count + 1, t->inputs}; }

static void check_outputs(const tracing *t, tn_scope *s, tn_status status, tn_tensor *const *outputs,
                          const char *manner) {
  if (!check_outcome(t, s, status == TN_OK, manner)) return;
  require(!t->p->last_step_fails || is_uncertain(t), "what fails eagerly runs %s", manner);
  for (size_t i = 0; i < t->fetched_count && !t->p->last_step_fails; i++) check_output(t, i, outputs[i], manner);
}

static void run_and_compare(const tracing *t, const tn_graph *graph, const char *manner) {
  tn_tensor *outputs[MOST_VALUES];
  reset_variables(t->p);
  check_outputs(t, t->p->s, tn_graph_call(t->p->s, graph, inputs_of(t), t->fetched_count, outputs), outputs, manner);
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
  tn_status status = tn_graph_call_into(s, graph, inputs_of(t), t->fetched_count, buffers);
  bool has_run = check_outcome(t, s, status == TN_OK, "into buffers");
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

/* Loads it in a scope that may be of another context. Not every graph can be saved: a list is no constant that a file
 * can hold. */
static void run_saved(const tracing *t, const tn_graph *graph, tn_scope *s, const char *manner) {
  reset_variables(t->p);
  const tn_tensor *saved = tn_graph_serialize(t->p->s, graph);
  if (!went_well(t->p->s, saved) || !t->fetched_count) return;
  const tn_string *bytes = tn_tensor_data(saved);
  graph = tn_model_signature(s, tn_model_parse(s, bytes->bytes, bytes->length), NULL);
  if (!check_outcome(t, s, graph, "to load")) return;
  tn_tensor *inputs[MOST_VALUES], *outputs[MOST_VALUES];
  for (size_t i = 0; i <= t->fed_count; i++) {
    tn_tensor *given = t->inputs[i];
    inputs[i] = s == t->p->s ? given : tn_tensor_copy(s, given->dtype, given->shape, given->data);
  }
  check_outputs(t, s, tn_graph_call(s, graph, (tn_list){t->fed_count + 1, inputs}, t->fetched_count, outputs), outputs,
                manner);
}

static void run_threaded(const tracing *t, const tn_graph *graph) {
  tn_scope *s = tn_scope_new(fuzz_threaded_context());
  require(s, "there is no context with threads");
  run_saved(t, graph, s, "on threads");
  tn_scope_free(s);
}

static bool is_all_finite(const program *p) {
  for (const value *v = p->values; v < p->values + p->value_count; v++)
    for (size_t i = 0; v->eager && v->eager->dtype == TN_FLOAT32 && i < v->eager->count; i++)
      if (!(fabs(tn_tensor_number(v->eager, i)) < 1e20)) return false;
  return true;
}

/* NULL where it is refused. INT8 is calibrated on the very inputs, which must give it finite ranges that are not empty.
 */
static const tn_graph *convert(const tracing *t, const tn_graph *graph, dice *d, tn_precision *precision) {
  tn_list inputs = inputs_of(t);
  tn_convert_options options = {
      .size = sizeof options, .min_nodes = 1 + roll(d, 2), .has_implicit_batch = one_in(d, 5)};
  *precision = ONE_OF(d, tn_precision, TN_PRECISION_FP32, TN_PRECISION_FP32, TN_PRECISION_FP16, TN_PRECISION_BF16,
                      TN_PRECISION_INT8);
  if (*precision == TN_PRECISION_INT8 && !is_all_finite(t->p)) *precision = TN_PRECISION_FP32;
  options.precision = *precision;
  if (*precision == TN_PRECISION_INT8 && one_in(d, 4) && tn_backend_find(t->p->s->context, "onednn"))
    options.backend = "onednn";
  options.calibration = &inputs;
  options.calibration_count = *precision == TN_PRECISION_INT8;
  reset_variables(t->p);
  graph = tn_graph_convert(t->p->s, graph, &options, NULL);
  compared.conversions++;
  if (!graph && options.calibration_count) return NULL;
  return check_outcome(t, t->p->s, graph, "to convert") ? graph : NULL;
}

/* A required engine may refuse to run, as for an empty tensor; it may not be wrong. */
static void run_converted(const tracing *planned, const tn_graph *graph, tn_precision precision) {
  static const char *const manners[] = {[TN_PRECISION_FP32] = "in FP32 engines",
                                        [TN_PRECISION_FP16] = "in FP16 engines",
                                        [TN_PRECISION_BF16] = "in BF16 engines",
                                        [TN_PRECISION_INT8] = "in INT8 engines"};
  if (!graph) return;
  tracing t = *planned;
  bool has_engines = tn_graph_engine_count(graph);
  if (has_engines) t.slacks = find_slacks(t.p, &precision);
  tn_tensor *outputs[MOST_VALUES];
  reset_variables(t.p);
  tn_status status = tn_graph_call(t.p->s, graph, inputs_of(&t), t.fetched_count, outputs);
  if (has_engines && status == TN_FAILED_PRECONDITION) return;
  compared.engine_runs += has_engines && !status;
  check_outputs(&t, t.p->s, status, outputs, manners[precision]);
}

/* The same elements, from the second on and round again, with another length of one axis. */
static tn_tensor *resized(tn_scope *s, const tn_tensor *tensor, int axis, int64_t length) {
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < tensor->shape.rank; i++) dims[i] = i == axis ? length : tensor->shape.dims[i];
  tn_tensor *made = tn_tensor_copy(s, TN_FLOAT32, (tn_shape){tensor->shape.rank, dims}, NULL);
  for (size_t i = 0; made && i < made->count; i++)
    ((float *)made->data)[i] = ((const float *)tensor->data)[(i + 1) % tensor->count];
  return made;
}

/* Gives the inputs other shapes, and runs the steps eagerly again. False if there are none, or the steps refuse them.
 */
static bool resize(tracing *t, dice *d) {
  program *p = t->p;
  int axis = (int)roll(d, 3);
  bool has_changed = false;
  for (size_t i = 0; i < t->fed_count; i++) {
    const tn_tensor *input = t->inputs[i];
    if (input->dtype != TN_FLOAT32 || !input->count || input->shape.rank <= axis + 1 ||
        tn_shape_dim(t->specs[i]->shape, axis) != TN_UNKNOWN)
      continue;
    t->inputs[i] = p->values[t->fed[i]].eager = resized(p->s, input, axis, input->shape.dims[axis] + 2);
    if (!t->inputs[i]) return false;
    has_changed = true;
  }
  if (!has_changed || p->last_step_fails) return false;
  reset_variables(p);
  for (const step *at = p->steps; at < p->steps + p->step_count; at++) {
    tn_tensor *inputs[MOST_STEP_INPUTS], *outputs[MOST_STEP_OUTPUTS];
    for (size_t i = 0; i < at->input_count; i++) inputs[i] = p->values[at->inputs[i]].eager;
    if (tn_op_call(p->s, at->op->def.name, (tn_list){at->input_count, inputs}, at->attrs, at->output_count, outputs))
      return false;
    for (size_t i = 0; i < at->output_count; i++) p->values[at->first_output + i].eager = outputs[i];
  }
  t->slacks = find_slacks(p, NULL);
  if (getenv("FUZZ_SHOW")) show(t);
  compared.resized_runs++;
  return true;
}

void compare_program(program *p, dice *d, bool is_thorough) {
  enum { INTO_BUFFERS, WATCHED, SAVED, CONVERTED, WARM, WAYS };
  if (!p->step_count) return;
  tracing t = {.p = p, .slacks = find_slacks(p, NULL)};
  roll_tracing(&t, d);
  if (getenv("FUZZ_SHOW")) show(&t);
  reset_variables(p);
  tn_graph *graph =
      tn_graph_trace(p->s, "fuzzed", whole_body, &t, (tn_list){t.fed_count + 1, t.specs}, t.fetched_count);
  if (!check_outcome(&t, p->s, graph, "to trace")) return;
  run_and_compare(&t, graph, "in a plan");
  uint64_t way = roll(d, WAYS);
  if (way == INTO_BUFFERS) run_into_buffers(&t, graph);
  if (way == WATCHED) run_watched(&t, graph, d);
  if (way == SAVED) run_saved(&t, graph, p->s, "when saved and loaded");
  if (way == WARM) run_and_compare(&t, graph, "in a warm plan");
  if (is_thorough) run_threaded(&t, graph);
  tn_precision precision = TN_PRECISION_FP32;
  const tn_graph *converted = is_thorough || way == CONVERTED ? convert(&t, graph, d, &precision) : NULL;
  run_converted(&t, converted, precision);
  if (!resize(&t, d)) return;
  run_and_compare(&t, graph, "in a plan for another shape");
  if (precision != TN_PRECISION_INT8) run_converted(&t, converted, precision); /* its ranges no longer hold */
}
