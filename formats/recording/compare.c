/* Comparing two recordings. */
#include "formats/recording/served.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef TN_VECTOR(const tn_difference *) difference_list;

/* The first op of a series that the second recording lacks. */
typedef struct surplus {
  tn_series *series;
  uint64_t position;
} surplus;

typedef struct comparer {
  tn_scope *s;
  tn_reader first, second;
  double tolerance;
  tn_pairing pairing; /* of the second recording */
  tn_arena *memory;   /* of the result */
  tn_comparison *result;
  difference_list largest, only_first, only_second;
  TN_VECTOR(surplus) surplus;
  /* About the pair in hand: its first difference, and its worst. */
  tn_text earliest, worst;
  double error;
  /* If either recording is served, each output is paired by itself, and a series' `thread` is its number. */
  bool is_served[2], by_output;
  tn_pairing read; /* the names of the ops whose outputs others read, with the recording's number as `thread` */
  tn_text name;
} comparer;

/* What is known of a series. */
typedef struct tally {
  tn_difference largest, unpaired;
  uint64_t differing; /* the occurrences up to the last that differs in any output */
} tally;

/* Whether a difference with this error is the pair's worst so far; if so, `worst` is to say what it is. */
static bool is_worst(comparer *c, double error) {
  if (error <= c->error) return false;
  c->error = error;
  c->worst.length = 0;
  return true;
}

/* Notes a difference that has no elements. */
TN_PRINTF(3) static void differ(comparer *c, double error, const char *format, ...) {
  tn_text *texts[] = {c->error == 0 ? &c->earliest : NULL, is_worst(c, error) ? &c->worst : NULL};
  for (size_t i = 0; i < TN_COUNT_OF(texts); i++) {
    va_list arguments;
    va_start(arguments, format);
    if (texts[i]) tn_text_vprintf(texts[i], format, arguments);
    va_end(arguments);
  }
}

static void describe_element(tn_text *text, const char *side, size_t which, const tn_tensor *a, const tn_tensor *b,
                             size_t element, size_t count) {
  tn_text_printf(text, "%s %zu, ", side, which);
  tn_describe_elements(text, a, b, element);
  tn_text_printf(text, " (%zu of %zu differ)", count, a->count);
}

static tn_status compare_data(comparer *c, const char *side, size_t which, const tn_recorded_value *a,
                              const tn_recorded_value *b) {
  const tn_tensor *x = tn_reader_tensor(c->s, &c->first, a), *y = x ? tn_reader_tensor(c->s, &c->second, b) : NULL;
  if (!y) return tn_failure(c->s);
  tn_mismatch mismatch = tn_tensors_compare(x, y, c->tolerance);
  if (mismatch.count && c->error == 0)
    describe_element(&c->earliest, side, which, x, y, mismatch.first, mismatch.count);
  if (is_worst(c, mismatch.error)) describe_element(&c->worst, side, which, x, y, mismatch.worst, mismatch.count);
  return TN_OK;
}

static tn_status compare_health(comparer *c, const char *side, size_t which, const tn_recorded_value *a,
                                const tn_recorded_value *b) {
  tn_health x, y;
  TN_TRY(tn_reader_health(c->s, &c->first, a, &x));
  TN_TRY(tn_reader_health(c->s, &c->second, b, &y));
  /* A mean is rounded as the CPU's vectors fall, and a tolerance lets a number near zero be zero. */
  double rounding = 1e-5 * fmax(fabs(x.minimum), fabs(x.maximum));
  const struct {
    const char *name;
    double a, b, tolerance;
    bool is_count;
  } figures[] = {
      {"count of NaNs", (double)x.nans, (double)y.nans, 0, true},
      {"count of -inf", (double)x.negative_infinities, (double)y.negative_infinities, 0, true},
      {"count of +inf", (double)x.positive_infinities, (double)y.positive_infinities, 0, true},
      {"minimum", x.minimum, y.minimum, c->tolerance, false},
      {"maximum", x.maximum, y.maximum, c->tolerance, false},
      {"mean", x.mean, fabs(x.mean - y.mean) <= rounding ? x.mean : y.mean, c->tolerance, false},
      {"count of zeros", (double)x.zeros, (double)(c->tolerance > 0 ? x.zeros : y.zeros), 0, true},
  };
  for (size_t i = 0; i < TN_COUNT_OF(figures); i++) {
    double error = tn_numbers_compare(figures[i].a, figures[i].b, figures[i].tolerance);
    if (error > 0)
      differ(c, figures[i].is_count ? INFINITY : error, "%s %zu, %s: %.9g against %.9g", side, which, figures[i].name,
             figures[i].a, figures[i].b);
  }
  return TN_OK;
}

static tn_status compare_value(comparer *c, const char *side, size_t i, const tn_recorded_value *a,
                               const tn_recorded_value *b) {
  if (a->dtype == TN_NO_DTYPE || b->dtype == TN_NO_DTYPE) return TN_OK;
  if (a->dtype != b->dtype || !tn_shape_equal(a->shape, b->shape)) {
    differ(c, INFINITY, "%s %zu: %s %s against %s %s", side, i, tn_dtype_name(a->dtype), TN_SHAPE_TEXT(a->shape),
           tn_dtype_name(b->dtype), TN_SHAPE_TEXT(b->shape));
  } else if (a->has_data && b->has_data) {
    TN_TRY(compare_data(c, side, i, a, b));
  } else if (a->has_health && b->has_health) {
    c->result->level = TN_MAX(c->result->level, TN_RECORD_HEALTH);
    TN_TRY(compare_health(c, side, i, a, b));
  } else if (!tn_dtype_in(a->dtype, TN_OPAQUES)) {
    c->result->level = TN_RECORD_STRUCTURE;
  }
  return TN_OK;
}

static tn_status compare_values(comparer *c, const char *side, size_t count, const tn_recorded_value *const *first,
                                size_t second_count, const tn_recorded_value *const *second) {
  if (count != second_count) differ(c, INFINITY, "%zu %ss against %zu", count, side, second_count);
  for (size_t i = 0; i < TN_MIN(count, second_count); i++) TN_TRY(compare_value(c, side, i, first[i], second[i]));
  return TN_OK;
}

/* A stream has a variable's value where a recording has its handle, and nothing of one that has no value yet. */
static tn_status compare_output(comparer *c, size_t slot, const tn_recorded_op *a, const tn_recorded_op *b) {
  const tn_recorded_op *ops[] = {a, b};
  for (size_t i = 0; i < 2; i++) {
    if (slot >= ops[i]->output_count) return TN_OK;
    const tn_recorded_value *value = ops[i]->outputs[slot];
    if (tn_dtype_in(value->dtype, TN_OPAQUES) || (c->is_served[i] && !value->has_data)) return TN_OK;
  }
  return compare_value(c, "output", slot, a->outputs[slot], b->outputs[slot]);
}

/* An op with no outputs, such as an assignment, is judged by its inputs. */
static tn_status compare_ops(comparer *c, size_t slot, const tn_recorded_op *a, const tn_recorded_op *b) {
  c->error = 0;
  c->earliest.length = 0;
  bool lacks_outputs = a->status != TN_OK && a->output_count == 0;
  lacks_outputs |= b->status != TN_OK && b->output_count == 0;
  if (c->by_output) TN_TRY(compare_output(c, slot, a, b));
  if (!c->by_output && !lacks_outputs)
    TN_TRY(compare_values(c, "output", a->output_count, a->outputs, b->output_count, b->outputs));
  if (a->status != b->status) {
    const tn_recorded_op *failed = a->status != TN_OK ? a : b;
    differ(c, INFINITY, "it failed in the %s: %s", failed == a ? "first" : "second", failed->error);
  }
  if (a->output_count + b->output_count == 0)
    TN_TRY(compare_values(c, "input", a->input_count, a->inputs, b->input_count, b->inputs));
  TN_TRY(tn_text_status(c->s, &c->earliest));
  return tn_text_status(c->s, &c->worst);
}

static tn_status describe(comparer *c, tn_difference *difference, const tn_recorded_op *op, uint64_t occurrence,
                          const tn_text *message) {
  if (!difference->name) {
    difference->op_type = tn_arena_text(c->s, c->memory, op->op_type, strlen(op->op_type));
    difference->name = tn_arena_text(c->s, c->memory, op->name, strlen(op->name));
  }
  difference->index = op->index;
  difference->occurrence = occurrence;
  difference->error = message ? c->error : 0;
  difference->message = message ? tn_arena_text(c->s, c->memory, message->bytes, message->length) : "";
  return difference->op_type && difference->name && difference->message ? TN_OK : tn_failure(c->s);
}

static tally *tally_of(comparer *c, tn_series *series) {
  if (series && !series->user) series->user = tn_arena_zeroed(c->s, c->memory, 1, sizeof(tally));
  return series ? series->user : NULL;
}

static tn_status note_difference(comparer *c, tn_series *series, const tn_recorded_op *op, uint64_t occurrence) {
  tn_series *first_output = c->by_output ? tn_pairing_add(c->s, &c->pairing, series->op_type, series->name, 0) : series;
  tally *whole = tally_of(c, first_output);
  if (!whole) return tn_failure(c->s);
  c->result->differing += whole->differing <= occurrence;
  whole->differing = TN_MAX(whole->differing, occurrence + 1);
  if (!c->result->first) {
    tn_difference *first = tn_arena_zeroed(c->s, c->memory, 1, sizeof *first);
    if (!first) return tn_failure(c->s);
    first->count = 1;
    c->result->first = first;
    TN_TRY(describe(c, first, op, occurrence, &c->earliest));
  }
  tally *known = tally_of(c, series);
  if (!known) return tn_failure(c->s);
  if (known->largest.count++ == 0) TN_TRY(TN_PUSH(c->s, &c->largest, &known->largest));
  return c->error > known->largest.error ? describe(c, &known->largest, op, occurrence, &c->worst) : TN_OK;
}

/* TensorFlow and Tenon each add, drop and merge such ops as they like. */
static bool is_incidental(const char *op_type) {
  static const char *const types[] = {"_Arg",        "_Retval",       "Placeholder", "PlaceholderWithDefault",
                                      "NoOp",        "Const",         "HostConst",   "Identity",
                                      "IdentityN",   "EnsureShape",   "Variable",    "VariableV2",
                                      "VarHandleOp", "ReadVariableOp"};
  for (size_t i = 0; i < TN_COUNT_OF(types); i++)
    if (!strcmp(op_type, types[i])) return true;
  return false;
}

/* TensorFlow sends nothing of what it has folded, merged or fused, which shows in the ops that read it; nor of calls,
 * loops, and ops without outputs. Its optimisers name the nodes that they add. */
static bool needs_partner(const comparer *c, size_t side, const tn_series *series, const tn_recorded_op *op) {
  if (!c->by_output || !c->result->paired) return true;
  if (is_incidental(op->op_type)) return false;
  if (series->taken && series->positions.count) return true;
  if (c->is_served[side]) return !strstr(op->name, "Optimizer/") && !strstr(op->name, "ConstantFolding");
  bool has_body = strstr(op->op_type, "PartitionedCall") || strstr(op->op_type, "While") ||
                  tn_attrs_find(op->attrs, "then_branch") || tn_attrs_find(op->attrs, "branches");
  bool is_read = op->depth || tn_pairing_find(&c->read, "", op->name, side); /* a body's results are read outside it */
  return op->output_count && !series->thread && !has_body && !is_read;
}

static tn_status note_unpaired(comparer *c, difference_list *list, tn_series *series, const tn_recorded_op *op,
                               uint64_t occurrence, uint64_t count) {
  tally *known = op ? tally_of(c, series) : NULL;
  if (!known) return tn_failure(c->s);
  known->unpaired.count += count;
  if (known->unpaired.name) return TN_OK;
  TN_TRY(describe(c, &known->unpaired, op, occurrence, NULL));
  return TN_PUSH(c->s, list, &known->unpaired);
}

typedef tn_status (*series_visitor)(comparer *c, tn_series *series, const tn_recorded_op *op);

static tn_status visit_outputs(comparer *c, size_t side, const tn_recorded_op *op, series_visitor visit) {
  if (c->is_served[side] && tn_is_steering(op->op_type)) return TN_OK;
  for (size_t i = 0; i < op->input_count; i++)
    if (op->inputs[i]->maker_name && !tn_pairing_add(c->s, &c->read, "", op->inputs[i]->maker_name, side))
      return tn_failure(c->s);
  const char *name = c->is_served[side] ? tn_served_name(c->s, &c->name, op->name) : op->name;
  size_t count = TN_MAX(op->output_count, 1);
  for (size_t slot = c->is_served[side] ? count - 1 : 0; slot < count; slot++) {
    tn_series *series = name ? tn_pairing_add(c->s, &c->pairing, op->op_type, name, slot) : NULL;
    TN_TRY(series ? visit(c, series, op) : tn_failure(c->s));
  }
  return TN_OK;
}

/* Gives each op of a recording to `visit`, with each series that it belongs to. */
static tn_status visit_ops(comparer *c, size_t side, series_visitor visit) {
  for (const tn_recorded_op *op;;) {
    TN_TRY(tn_reader_next(c->s, side ? &c->second : &c->first, &op));
    if (!op) return TN_OK;
    if (c->by_output) {
      TN_TRY(visit_outputs(c, side, op, visit));
      continue;
    }
    tn_series *series = tn_pairing_add(c->s, &c->pairing, op->op_type, op->name, op->thread);
    TN_TRY(series ? visit(c, series, op) : tn_failure(c->s));
  }
}

static tn_status list_op(comparer *c, tn_series *series, const tn_recorded_op *op) {
  (void)op;
  return TN_PUSH(c->s, &series->positions, c->second.op_position);
}

static tn_status pair_op(comparer *c, tn_series *series, const tn_recorded_op *op) {
  uint64_t occurrence = series->taken++;
  if (occurrence == series->positions.count) return TN_PUSH(c->s, &c->surplus, (surplus){series, c->first.op_position});
  if (occurrence > series->positions.count) return TN_OK;
  const tn_recorded_op *partner = tn_reader_op(c->s, &c->second, series->positions.items[occurrence], TN_KIND_OP);
  if (!partner) return tn_failure(c->s);
  c->result->paired += !c->by_output || !series->thread;
  TN_TRY(compare_ops(c, (size_t)series->thread, op, partner));
  return c->error > 0 ? note_difference(c, series, op, occurrence) : TN_OK;
}

static tn_status pair_all(comparer *c) {
  tn_scope *s = c->s;
  TN_TRY(tn_recording_is_served(s, c->first.recording, &c->is_served[0]));
  TN_TRY(tn_recording_is_served(s, c->second.recording, &c->is_served[1]));
  c->by_output = c->is_served[0] || c->is_served[1];
  TN_TRY(visit_ops(c, 1, list_op));
  TN_TRY(visit_ops(c, 0, pair_op));
  for (size_t i = 0; i < c->surplus.count; i++) {
    tn_series *series = c->surplus.items[i].series;
    const tn_recorded_op *op = tn_reader_op(s, &c->first, c->surplus.items[i].position, TN_KIND_OP);
    if (op && !needs_partner(c, 0, series, op)) continue;
    TN_TRY(
        note_unpaired(c, &c->only_first, series, op, series->positions.count, series->taken - series->positions.count));
  }
  for (size_t i = 0; i < c->pairing.series.count; i++) {
    tn_series *series = c->pairing.series.items[i];
    if (series->taken >= series->positions.count) continue;
    const tn_recorded_op *op = tn_reader_op(s, &c->second, series->positions.items[series->taken], TN_KIND_OP);
    if (op && !needs_partner(c, 1, series, op)) continue;
    TN_TRY(note_unpaired(c, &c->only_second, series, op, series->taken, series->positions.count - series->taken));
  }
  return TN_OK;
}

static int by_error(const void *left, const void *right) {
  const tn_difference *a = *(const tn_difference *const *)left, *b = *(const tn_difference *const *)right;
  if (a->error != b->error) return a->error > b->error ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

static tn_status keep_list(comparer *c, const difference_list *list, tn_differences *kept) {
  if (list->count == 0) return TN_OK;
  *kept = (tn_differences){list->count, tn_arena_copy(c->s, c->memory, list->items, list->count, sizeof *list->items)};
  return kept->items ? TN_OK : tn_failure(c->s);
}

static tn_status compare(comparer *c) {
  TN_TRY(pair_all(c));
  if (c->largest.count) qsort(c->largest.items, c->largest.count, sizeof *c->largest.items, by_error);
  TN_TRY(keep_list(c, &c->largest, &c->result->largest));
  TN_TRY(keep_list(c, &c->only_first, &c->result->only_first));
  return keep_list(c, &c->only_second, &c->result->only_second);
}

const tn_comparison *tn_recording_compare(tn_scope *s, const tn_recording *first, const tn_recording *second,
                                          double tolerance) {
  if (!s || !first || !second) {
    tn_fail_null(s, "recording");
    return NULL;
  }
  tn_arena *memory = tn_require_tolerance(s, tolerance) == TN_OK ? tn_result_memory(s) : NULL;
  tn_comparison *result = memory ? tn_arena_zeroed(s, memory, 1, sizeof *result) : NULL;
  if (!result) return NULL;
  comparer c = {.s = s,
                .first.recording = first,
                .second.recording = second,
                .tolerance = tolerance,
                .memory = memory,
                .result = result,
                .name.context = s->context,
                .earliest.context = s->context,
                .worst.context = s->context};
  tn_status status = compare(&c);
  tn_reader_free(&c.first);
  tn_reader_free(&c.second);
  tn_pairing_free(s->context, &c.pairing);
  tn_free(s->context, c.largest.items);
  tn_free(s->context, c.only_first.items);
  tn_free(s->context, c.only_second.items);
  tn_free(s->context, c.surplus.items);
  tn_pairing_free(s->context, &c.read);
  tn_text_free(&c.name);
  tn_text_free(&c.earliest);
  tn_text_free(&c.worst);
  return status == TN_OK ? result : NULL;
}
