/* Writes the converted graph, with one engine for each segment, and its report. */
#include "executor/graph/lowering.h"
#include "executor/graph/shared.h"
#include "ops/engine/convert.h"
#include "ops/engine/quantize.h"
#include <math.h>

typedef struct emitter {
  tn_converter *c;
  tn_scope *s;
  tn_graph *graph;
  tn_engine_summary *summaries;
  uint32_t *placed; /* by node: its copy, or its engine; TN_NOWHERE until then */
  tn_edge *moved;   /* by value: where it is in the graph */

  /* By value: where it is in the fallback that is being made, if `copied_for` is that fallback. */
  tn_edge *copied;
  const tn_graph **copied_for;
  struct rounded *rounded; /* the same for weights as bytes */
} emitter;

typedef struct rounded {
  const tn_graph *fallback;
  int first_axis;
  tn_edge edge;
} rounded;

static void *take(const emitter *e, size_t count, size_t size) {
  return tn_arena_zeroed(e->s, &e->c->arena, count, size);
}

static size_t number_of(const emitter *e, tn_edge edge) { return (size_t)(tn_observed_at(e->c, edge) - e->c->values); }

/* Ranges are kept by name, so a fallback's names are those that a file leaves as they are. */
static const char *lasting_name(const emitter *e, const char *wanted) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789./->_";
  bool starts_well = *wanted && memchr(plain, *wanted, sizeof plain - 5);
  char *name = tn_arena_printf(e->s, &e->c->arena, "%s%s", starts_well ? "" : "n", wanted);
  for (char *at = name; at && *(at += strspn(at, plain));) *at = '_';
  return name;
}

/* Stores a product's weights as bytes, if that is how they are kept, and says whether it did. Few are no smaller so. */
static tn_status copy_as_bytes(emitter *e, tn_graph *fallback, const tn_node *node, tn_edge *copy, bool *did) {
  enum { FEW_WEIGHTS = 128 };
  tn_weighing weighing;
  if (!e->c->is_own || e->c->options.precision != TN_PRECISION_INT8 || !tn_read_weighing(e->c->flat, node, &weighing))
    return TN_OK;
  const tn_tensor *weights = tn_node_input(e->c->flat, node, 1);
  if (!tn_is_constant_at(e->c, node->inputs[1]) || weights->count <= FEW_WEIGHTS || !tn_are_finite(weights))
    return TN_OK;
  rounded *known = &e->rounded[number_of(e, node->inputs[1])];
  if (known->fallback != fallback || known->first_axis != weighing.first_axis)
    TN_TRY(tn_add_quantized_weights(e->s, fallback, weights, &weighing, &known->edge));
  *known = (rounded){fallback, weighing.first_axis, known->edge};
  *copy = known->edge;
  *did = true;
  return TN_OK;
}

/* A small model is much of it names and shapes. So with weights as bytes, a small constant is named by its elements,
 * and is there once. */
static tn_status copy_constant(const emitter *e, tn_graph *fallback, const char *name, const tn_tensor *value,
                               tn_edge *copy) {
  if (!e->c->is_own || !tn_is_small_constant(value)) return tn_graph_add_constant(e->s, fallback, name, value, copy);
  uint64_t hash = tn_hash_mix(tn_hash_bytes(value->data, tn_tensor_bytes(value)), (uint64_t)value->shape.rank);
  name = tn_arena_printf(e->s, &e->c->arena, "c%x", (unsigned)(hash >> 40));
  if (!name) return tn_failure(e->s);
  *copy = (tn_edge){0};
  for (size_t cursor = 0; tn_table_next(&fallback->names, tn_hash_text(name), &cursor, &copy->node);) {
    const tn_tensor *known = tn_graph_value(fallback, *copy);
    if (known->data && tn_tensor_identical(known, value)) return TN_OK;
  }
  return tn_graph_add_constant(e->s, fallback, name, value, copy);
}

/* Only constants and shape arithmetic are still to be copied when a member reads them, so this recurses little. */
static tn_status copy_value(emitter *e, tn_graph *fallback, tn_edge edge, tn_edge *copy) {
  size_t number = number_of(e, edge);
  if (e->copied_for[number] != fallback) {
    const tn_node *node = tn_flat_node(e->c, edge.node);
    const char *name = lasting_name(e, node->use.name);
    tn_edge *inputs = take(e, node->input_count, sizeof *inputs), made = {0};
    if (!name || !inputs) return tn_failure(e->s);
    if (tn_is_constant_at(e->c, edge)) {
      TN_TRY(copy_constant(e, fallback, name, tn_graph_value(e->c->flat, edge), &made));
    } else {
      for (size_t i = 0; i < node->input_count; i++) {
        bool is_copied = false;
        if (i == 1) TN_TRY(copy_as_bytes(e, fallback, node, &inputs[i], &is_copied));
        if (!is_copied) TN_TRY(copy_value(e, fallback, node->inputs[i], &inputs[i]));
      }
      tn_node_def def = {node->use, inputs, node->input_count, NULL, 0};
      def.use.name = name;
      TN_TRY(tn_graph_add(e->s, fallback, &def, &made.node));
    }
    e->copied[number] = made;
    e->copied_for[number] = fallback;
  }
  *copy = e->copied[number];
  return TN_OK;
}

static tn_status fill_fallback(emitter *e, const tn_segment *segment, tn_graph *fallback) {
  const tn_converter *c = e->c;
  tn_edge copy;
  for (size_t i = 0; i < segment->input_count; i++) {
    size_t number = number_of(e, segment->inputs[i]);
    const char *name = tn_arena_printf(e->s, &e->c->arena, "engine_input_%zu", i);
    if (!name) return tn_failure(e->s);
    TN_TRY(tn_graph_add_input(e->s, fallback, name, NULL, tn_graph_value(c->flat, segment->inputs[i]),
                              &e->copied[number]));
    e->copied_for[number] = fallback;
  }
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member)
    TN_TRY(copy_value(e, fallback, (tn_edge){i, 0}, &copy));
  for (size_t i = 0; i < segment->output_count; i++)
    TN_TRY(tn_graph_add_output(e->s, fallback, NULL, e->copied[number_of(e, segment->outputs[i])]));
  return TN_OK;
}

static bool are_twin_nodes(const tn_node *a, const tn_node *b) {
  bool is_same = a->use.op == b->use.op && a->input_count == b->input_count && a->use.attrs.count == b->use.attrs.count;
  for (size_t i = 0; is_same && i < a->input_count; i++) is_same = tn_edge_equal(a->inputs[i], b->inputs[i]);
  for (size_t i = 0; is_same && i < a->use.attrs.count; i++)
    is_same = tn_attr_equal(&a->use.attrs.items[i], &b->use.attrs.items[i]);
  return is_same;
}

/* The same but for their names. */
static bool are_twins(const tn_graph *a, const tn_graph *b) {
  bool is_same = a->nodes.count == b->nodes.count && a->outputs.count == b->outputs.count;
  for (size_t i = 0; is_same && i < a->outputs.count; i++)
    is_same = tn_edge_equal(a->outputs.items[i].edge, b->outputs.items[i].edge);
  for (size_t i = 0; is_same && i < a->nodes.count; i++) is_same = are_twin_nodes(a->nodes.items[i], b->nodes.items[i]);
  return is_same;
}

/* The fallback, or its twin in a peer that has been converted. A file then has their weights once. */
static tn_graph *shared_fallback(const tn_converter *c, tn_graph *fallback) {
  for (size_t i = 0; i < c->options.peer_count; i++)
    for (size_t k = 0; k < c->options.peers[i]->nodes.count; k++) {
      const tn_node *node = c->options.peers[i]->nodes.items[k];
      tn_graph *other = tn_node_is(node, TN_ENGINE_OP) ? tn_node_attr(node, "fallback")->as.graph : NULL;
      if (other && are_twins(other, fallback)) return other;
    }
  return fallback;
}

static bool has_usable_range(const tn_observed *value) { return value->low <= value->high && !value->is_not_finite; }

/* Stores the three attrs that hold ranges. An input that has none gets a falling one. */
static tn_status list_ranges(const emitter *e, const tn_segment *segment, const tn_graph *fallback, tn_attr *attrs) {
  const tn_converter *c = e->c;
  double *inputs = take(e, segment->input_count, 2 * sizeof *inputs);
  double *nodes = take(e, segment->node_count, 2 * sizeof *nodes);
  tn_string *names = take(e, segment->node_count, sizeof *names);
  if (!inputs || !nodes || !names) return tn_failure(e->s);
  for (size_t i = 0; i < segment->input_count; i++) {
    const tn_observed *value = tn_observed_at(c, segment->inputs[i]);
    inputs[2 * i] = has_usable_range(value) ? (float)value->low : 1;
    inputs[2 * i + 1] = has_usable_range(value) ? (float)value->high : 0;
  }
  size_t count = 0;
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member) {
    const tn_observed *value = tn_observed_at(c, (tn_edge){i, 0});
    if (!has_usable_range(value)) continue;
    const char *name = fallback->nodes.items[e->copied[c->nodes[i].first_value].node]->use.name;
    nodes[2 * count] = (float)value->low;
    nodes[2 * count + 1] = (float)value->high;
    names[count++] = (tn_string){strlen(name), name};
  }
  attrs[0] = tn_attr_list("input_ranges", TN_ATTR_FLOAT, 2 * segment->input_count, inputs);
  attrs[1] = tn_attr_list("range_names", TN_ATTR_STRING, count, names);
  attrs[2] = tn_attr_list("node_ranges", TN_ATTR_FLOAT, 2 * count, nodes);
  return TN_OK;
}

static bool are_same_shapes(const tn_shape *a, const tn_shape *b, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!tn_shape_equal(a[i], b[i])) return false;
  return true;
}

/* The shapes of a static engine: the samples', else the graph's own with the largest batch. */
static tn_status list_shapes(const emitter *e, const tn_segment *segment, tn_attr *attr) {
  const tn_converter *c = e->c;
  size_t width = segment->input_count, count = 0;
  tn_shape *shapes = take(e, TN_MAX(c->options.sample_count, (size_t)1), width * sizeof *shapes);
  if (!shapes) return tn_failure(e->s);
  for (size_t i = 0; !c->options.sample_count && i < width; i++) {
    tn_shape shape = tn_graph_value(c->flat, segment->inputs[i])->shape;
    int64_t *dims = tn_arena_copy(e->s, &e->c->arena, shape.dims, (size_t)shape.rank, sizeof *dims);
    if (!dims) return tn_failure(e->s);
    if (shape.rank && dims[0] < 0) dims[0] = c->nodes[segment->first].max_batch;
    shapes[count++] = (tn_shape){shape.rank, dims};
  }
  for (size_t sample = 0; sample < c->options.sample_count; sample++) {
    for (size_t i = 0; i < width; i++)
      shapes[count + i] = tn_tensor_shape(tn_observed_at(c, segment->inputs[i])->samples[sample]);
    bool is_new = true;
    for (size_t earlier = 0; is_new && earlier < count; earlier += width)
      is_new = !are_same_shapes(shapes + earlier, shapes + count, width);
    if (is_new) count += width;
  }
  *attr = tn_attr_list("shapes", TN_ATTR_SHAPE, count, shapes);
  return TN_OK;
}

typedef struct error {
  double of_elements; /* each against its own size, for the report */
  double of_tensors;  /* against the largest of its tensor, by which rounding and quantization go */
} error;

/* What `of_tensors` may reach: far more than a sound engine has. */
static const double LARGEST_ERRORS[] = {
    [TN_PRECISION_FP32] = .01, [TN_PRECISION_FP16] = .05, [TN_PRECISION_BF16] = .25, [TN_PRECISION_INT8] = .5};

static void add_error(const tn_tensor *got, const tn_tensor *expected, error *found) {
  double largest = 0, furthest = 0;
  for (size_t i = 0; i < TN_MIN(got->count, expected->count); i++) {
    double a = ((const float *)got->data)[i], b = ((const float *)expected->data)[i];
    double size = isfinite(b) ? fabs(b) : 0, distance = isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
    largest = fmax(largest, size);
    if (a == b || (isnan(a) && isnan(b))) continue;
    furthest = fmax(furthest, distance);
    found->of_elements = fmax(found->of_elements, distance / (1 + size));
  }
  found->of_tensors = fmax(found->of_tensors, furthest / (1 + largest));
}

static tn_status judge_error(const emitter *e, const tn_engine *engine, error found) {
  if (found.of_tensors <= LARGEST_ERRORS[engine->precision]) return TN_OK;
  return tn_fail(e->s, TN_FAILED_PRECONDITION,
                 "engine '%s' has the error %.2g on the samples, far more than %s explains; %s", engine->name,
                 found.of_elements, tn_precision_name(engine->precision),
                 engine->precision == TN_PRECISION_INT8 ? "let the ranges cover the samples, or keep some nodes in fp32"
                                                        : "keep some nodes in fp32, which leaves them out of it");
}

static tn_status measure_sample(const emitter *e, const tn_segment *segment, const tn_engine *engine, size_t sample,
                                error *found) {
  const tn_converter *c = e->c;
  tn_tensor **inputs = take(e, segment->input_count + segment->output_count, sizeof *inputs);
  if (!inputs) return tn_failure(e->s);
  tn_tensor **outputs = inputs + segment->input_count;
  for (size_t i = 0; i < segment->input_count; i++) inputs[i] = tn_observed_at(c, segment->inputs[i])->samples[sample];
  tn_list list = {segment->input_count, inputs};
  tn_arena arena = {0};
  tn_build build;
  bool passed = false; /* if not, the fallback gives the result, and has no error */
  tn_status status = tn_build_make(e->s, &arena, engine,
                                   tn_backend_for(e->s->context, engine->backend, engine->precision), list, &build);
  if (!status) status = tn_build_run(e->s, &build, list, outputs, &passed);
  for (size_t i = 0; i < segment->output_count; i++) {
    if (passed) add_error(outputs[i], tn_observed_at(c, segment->outputs[i])->samples[sample], found);
    tn_release(outputs[i]);
  }
  tn_arena_free(e->s->context, &arena);
  return status;
}

static const char *keep_text(const emitter *e, const char *text) {
  return tn_arena_text(e->s, &e->graph->arena, text, strlen(text));
}

static tn_status measure(const emitter *e, const tn_segment *segment, const tn_node *node, tn_engine_summary *summary) {
  tn_engine engine;
  TN_TRY(tn_engine_read(e->s, &node->use, &engine));
  if (e->c->sample_note && !(summary->note = keep_text(e, e->c->sample_note))) return tn_failure(e->s);
  if (!e->c->options.sample_count) return TN_OK;
  if (!tn_backend_for(e->s->context, engine.backend, engine.precision)) {
    summary->note = "no back end is loaded";
    return TN_OK;
  }
  tn_saved_error saved;
  tn_error_save(e->s, &saved);
  tn_status status = TN_OK;
  error found = {0};
  for (size_t i = 0; !status && i < e->c->options.sample_count; i++) {
    status = tn_scope_poll(e->s);
    if (!status) status = measure_sample(e, segment, &engine, i, &found);
  }
  if (!status) {
    summary->error = found.of_elements;
  } else {
    /* An engine that cannot be built still has its fallback, so the failure is only a note in the report. */
    summary->note = tn_stops_lowering(status) ? NULL : keep_text(e, tn_error_message(e->s));
    if (!summary->note) {
      tn_error_drop(&saved);
      return tn_failure(e->s);
    }
  }
  tn_error_restore(e->s, &saved);
  return judge_error(e, &engine, found);
}

static tn_status summarize(const emitter *e, uint32_t number, const tn_node *node, tn_precision precision) {
  const tn_converter *c = e->c;
  const tn_segment *segment = &c->segments.items[number];
  const char **names = tn_arena_allocate(e->s, &e->graph->arena, segment->node_count, sizeof *names);
  size_t count = 0;
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member)
    if (!names || !(names[count++] = keep_text(e, tn_flat_node(c, i)->use.name))) return tn_failure(e->s);
  e->summaries[number] =
      (tn_engine_summary){node->use.name, {count, names}, precision, c->nodes[segment->first].max_batch, NAN, ""};
  return measure(e, segment, node, &e->summaries[number]);
}

static tn_status link_engine(const emitter *e, uint32_t number, tn_node_def *def) {
  const tn_converter *c = e->c;
  const tn_segment *segment = &c->segments.items[number];
  size_t most_controls = 0;
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member)
    most_controls += tn_flat_node(c, i)->control_count;
  tn_edge *inputs = take(e, segment->input_count, sizeof *inputs);
  uint32_t *controls = take(e, most_controls, sizeof *controls);
  if (!inputs || !controls) return tn_failure(e->s);
  def->inputs = inputs;
  def->controls = controls;
  for (; def->input_count < segment->input_count; def->input_count++)
    inputs[def->input_count] = e->moved[number_of(e, segment->inputs[def->input_count])];
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member) {
    const tn_node *node = tn_flat_node(c, i);
    for (const uint32_t *control = node->controls; control < node->controls + node->control_count; control++) {
      size_t at = 0;
      while (at < def->control_count && controls[at] != e->placed[*control]) at++;
      if (at == def->control_count && c->nodes[*control].segment != number)
        controls[def->control_count++] = e->placed[*control];
    }
  }
  return TN_OK;
}

static const char *engine_name(const emitter *e, uint32_t number) {
  for (size_t suffix = number;; suffix += e->c->segments.count) {
    const char *name = tn_arena_printf(e->s, &e->c->arena, "engine_%zu", suffix);
    if (!name || !tn_graph_find(e->c->flat, name)) return name;
  }
}

static tn_status emit_engine(emitter *e, uint32_t number) {
  tn_converter *c = e->c;
  const tn_convert_options *options = &c->options;
  const tn_segment *segment = &c->segments.items[number];
  const char *name = engine_name(e, number);
  tn_graph *fallback = name ? tn_arena_adopt(e->s, &c->arena, tn_graph_new(e->s, name)) : NULL;
  TN_TRY(fallback ? fill_fallback(e, segment, fallback) : tn_failure(e->s));
  fallback = shared_fallback(c, fallback);
  tn_precision precision = segment->has_product ? options->precision : TN_PRECISION_FP32;
  enum { PLAIN_ATTRS = 9 };
  tn_attr attrs[PLAIN_ATTRS + 4] = {tn_attr_int("version", TN_ENGINE_VERSION),
                                    tn_attr_graph("fallback", fallback),
                                    tn_attr_int("output_count", (int64_t)segment->output_count),
                                    tn_attr_string("backend", options->backend),
                                    tn_attr_string("precision", tn_precision_name(precision)),
                                    tn_attr_bool("is_static", options->is_static),
                                    tn_attr_int("max_shapes", (int64_t)options->max_shapes),
                                    tn_attr_int("max_batch", c->nodes[segment->first].max_batch),
                                    tn_attr_int("max_workspace", (int64_t)options->max_workspace)};
  size_t count = PLAIN_ATTRS;
  if (options->is_static) TN_TRY(list_shapes(e, segment, &attrs[count++]));
  if (precision == TN_PRECISION_INT8) {
    TN_TRY(list_ranges(e, segment, fallback, attrs + count));
    count += 3;
  }
  tn_node_def def = {.use = {tn_registry_literal(e->s, TN_ENGINE_OP), NULL, name, {count, attrs}}};
  uint32_t index;
  TN_TRY(link_engine(e, number, &def));
  TN_TRY(tn_graph_add(e->s, e->graph, &def, &index));
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member) e->placed[i] = index;
  for (uint32_t i = 0; i < segment->output_count; i++)
    e->moved[number_of(e, segment->outputs[i])] = (tn_edge){index, i};
  return summarize(e, number, e->graph->nodes.items[index], precision);
}

static tn_status emit_node(emitter *e, uint32_t index) {
  const tn_node *node = tn_flat_node(e->c, index);
  tn_edge *inputs = take(e, node->input_count, sizeof *inputs);
  uint32_t *controls = take(e, node->control_count, sizeof *controls);
  if (!inputs || !controls) return tn_failure(e->s);
  for (size_t i = 0; i < node->input_count; i++) inputs[i] = e->moved[number_of(e, node->inputs[i])];
  for (size_t i = 0; i < node->control_count; i++) controls[i] = e->placed[node->controls[i]];
  tn_node_def def = {node->use, inputs, node->input_count, controls, node->control_count};
  TN_TRY(tn_graph_add(e->s, e->graph, &def, &e->placed[index]));
  for (uint32_t i = 0; i < node->output_count; i++)
    e->moved[e->c->nodes[index].first_value + i] = (tn_edge){e->placed[index], i};
  return TN_OK;
}

/* A node or an engine that waits for what it needs to be placed. */
typedef struct waiting {
  uint32_t node;   /* for an engine, the member that has been reached */
  uint32_t need;   /* the next to look at; for a plain node, its inputs come after its needs */
  uint32_t engine; /* or TN_NOWHERE */
} waiting;

static waiting start_waiting(const tn_converter *c, uint32_t node) {
  uint32_t engine = c->nodes[node].segment;
  return (waiting){engine == TN_NOWHERE ? node : c->segments.items[engine].first, 0, engine};
}

/* The next node that `w` needs and that has no place yet, or TN_NOWHERE. */
static uint32_t next_missing(const emitter *e, waiting *w) {
  const tn_converter *c = e->c;
  for (;;) {
    const tn_candidate *self = &c->nodes[w->node];
    const tn_node *node = tn_flat_node(c, w->node);
    while (w->need < self->need_count + (w->engine == TN_NOWHERE ? node->input_count : 0)) {
      uint32_t at = w->need++;
      uint32_t needed = at < self->need_count ? self->needs[at].node : node->inputs[at - self->need_count].node;
      bool is_member = w->engine != TN_NOWHERE && c->nodes[needed].segment == w->engine;
      if (!is_member && e->placed[needed] == TN_NOWHERE) return needed;
    }
    if (w->engine == TN_NOWHERE || self->next_member == TN_NOWHERE) return TN_NOWHERE;
    *w = (waiting){self->next_member, 0, w->engine};
  }
}

/* Keeps the order of the nodes as far as the engines allow; that of effects, always. */
static tn_status emit_nodes(emitter *e) {
  const tn_converter *c = e->c;
  waiting *stack = take(e, c->flat->nodes.count, sizeof *stack);
  if (!stack) return tn_failure(e->s);
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    bool is_last = c->nodes[i].segment == TN_NOWHERE || c->nodes[i].next_member == TN_NOWHERE;
    if (!c->nodes[i].is_live || e->placed[i] != TN_NOWHERE || !is_last) continue;
    stack[0] = start_waiting(c, i);
    for (size_t depth = 1; depth;) {
      waiting *top = &stack[depth - 1];
      uint32_t missing = next_missing(e, top);
      if (missing != TN_NOWHERE) {
        stack[depth++] = start_waiting(c, missing);
        continue;
      }
      TN_TRY(top->engine == TN_NOWHERE ? emit_node(e, top->node) : emit_engine(e, top->engine));
      depth--;
    }
  }
  return TN_OK;
}

static tn_status list_left_out(const emitter *e, tn_convert_report *report) {
  const tn_converter *c = e->c;
  size_t count = 0;
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) count += c->nodes[i].is_live && c->nodes[i].reason;
  tn_left_out *items = tn_arena_allocate(e->s, &e->graph->arena, count, sizeof *items);
  if (!(report->left_out = items)) return tn_failure(e->s);
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    if (!c->nodes[i].is_live || !c->nodes[i].reason) continue;
    const tn_op_use *use = &e->graph->nodes.items[e->placed[i]]->use;
    const char *reason = keep_text(e, c->nodes[i].reason);
    if (!reason) return tn_failure(e->s);
    items[report->left_out_count++] = (tn_left_out){use->name, use->op_type, reason};
  }
  return TN_OK;
}

tn_status tn_converter_emit(tn_converter *c, tn_graph *graph, tn_convert_report *report) {
  const tn_graph *flat = c->flat;
  emitter e = {.c = c, .s = c->s, .graph = graph};
  e.summaries = tn_arena_zeroed(c->s, &graph->arena, c->segments.count, sizeof *e.summaries);
  e.placed = take(&e, flat->nodes.count, sizeof *e.placed);
  e.moved = take(&e, c->value_count, sizeof *e.moved);
  e.copied = take(&e, c->value_count, sizeof *e.copied);
  e.copied_for = take(&e, c->value_count, sizeof *e.copied_for);
  e.rounded = take(&e, c->value_count, sizeof *e.rounded);
  if (!e.rounded || !e.summaries || !e.placed || !e.moved || !e.copied || !e.copied_for) return tn_failure(c->s);
  for (uint32_t i = 0; i < flat->nodes.count; i++) e.placed[i] = i < flat->inputs.count ? i : TN_NOWHERE;
  for (uint32_t i = 0; i < flat->inputs.count; i++) {
    const tn_port *port = &flat->inputs.items[i];
    TN_TRY(tn_graph_add_input(c->s, graph, flat->nodes.items[i]->use.name, port->name, port->spec, &e.moved[i]));
  }
  TN_TRY(emit_nodes(&e));
  for (const tn_port *port = flat->outputs.items; graph->outputs.count < flat->outputs.count; port++)
    TN_TRY(tn_graph_add_output(c->s, graph, port->name, e.moved[number_of(&e, port->edge)]));
  for (const tn_port *port = flat->targets.items; graph->targets.count < flat->targets.count; port++)
    TN_TRY(tn_graph_add_target(c->s, graph, port->name, e.placed[port->edge.node]));
  *report = (tn_convert_report){.engine_count = c->segments.count, .engines = e.summaries};
  return list_left_out(&e, report);
}
