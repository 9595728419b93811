/* Comparing two recordings. */
#include "formats/recording/json.h"
#include "formats/recording/pairing.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef TN_VECTOR(const tn_difference *) difference_list;

typedef struct comparer {
  tn_scope *s;
  tn_reader first, second;
  double tolerance;
  tn_pairing pairing; /* of the second recording */
  tn_arena *memory;   /* of the result */
  tn_comparison *result;
  difference_list largest, only_first, only_second;
  /* About the pair in hand: its first difference, and its worst. */
  tn_text earliest, worst;
  double error;
} comparer;

/* What is known of a series. */
typedef struct tally {
  tn_difference largest, unpaired;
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
  tn_text_printf(text, "%s %zu, element ", side, which);
  tn_json_place(text, a->shape, element);
  tn_text_printf(text, ": ");
  tn_json_element(text, a, element, true);
  tn_text_printf(text, " against ");
  tn_json_element(text, b, element, true);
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

static tn_status compare_values(comparer *c, const char *side, size_t count, const tn_recorded_value *const *first,
                                size_t second_count, const tn_recorded_value *const *second) {
  if (count != second_count) differ(c, INFINITY, "%zu %ss against %zu", count, side, second_count);
  for (size_t i = 0; i < TN_MIN(count, second_count); i++) {
    const tn_recorded_value *a = first[i], *b = second[i];
    if (a->dtype == TN_NO_DTYPE || b->dtype == TN_NO_DTYPE) continue;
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
  }
  return TN_OK;
}

/* An op with no outputs, such as an assignment, is judged by its inputs. */
static tn_status compare_ops(comparer *c, const tn_recorded_op *a, const tn_recorded_op *b) {
  c->error = 0;
  c->earliest.length = 0;
  bool lacks_outputs = a->status != TN_OK && a->output_count == 0;
  lacks_outputs |= b->status != TN_OK && b->output_count == 0;
  if (!lacks_outputs) TN_TRY(compare_values(c, "output", a->output_count, a->outputs, b->output_count, b->outputs));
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
  if (c->result->differing++ == 0) {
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

static tn_status note_unpaired(comparer *c, difference_list *list, tn_series *series, const tn_recorded_op *op,
                               uint64_t occurrence, uint64_t count) {
  tally *known = op ? tally_of(c, series) : NULL;
  if (!known) return tn_failure(c->s);
  known->unpaired.count += count;
  if (known->unpaired.name) return TN_OK;
  TN_TRY(describe(c, &known->unpaired, op, occurrence, NULL));
  return TN_PUSH(c->s, list, &known->unpaired);
}

static tn_status pair_all(comparer *c) {
  tn_scope *s = c->s;
  const tn_recorded_op *op, *partner;
  for (;;) {
    TN_TRY(tn_reader_next(s, &c->second, &op));
    if (!op) break;
    tn_series *series = tn_pairing_add(s, &c->pairing, op->op_type, op->name, op->thread);
    TN_TRY(series ? TN_PUSH(s, &series->positions, c->second.op_position) : tn_failure(s));
  }
  for (;;) {
    TN_TRY(tn_reader_next(s, &c->first, &op));
    if (!op) break;
    tn_series *series = tn_pairing_add(s, &c->pairing, op->op_type, op->name, op->thread);
    if (!series) return tn_failure(s);
    uint64_t occurrence = series->taken++;
    if (occurrence >= series->positions.count) {
      TN_TRY(note_unpaired(c, &c->only_first, series, op, occurrence, 1));
      continue;
    }
    if (!(partner = tn_reader_op(s, &c->second, series->positions.items[occurrence], TN_KIND_OP))) return tn_failure(s);
    c->result->paired++;
    TN_TRY(compare_ops(c, op, partner));
    if (c->error > 0) TN_TRY(note_difference(c, series, op, occurrence));
  }
  for (size_t i = 0; i < c->pairing.series.count; i++) {
    tn_series *series = c->pairing.series.items[i];
    if (series->taken >= series->positions.count) continue;
    op = tn_reader_op(s, &c->second, series->positions.items[series->taken], TN_KIND_OP);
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

typedef struct held_comparison {
  tn_object object;
  tn_comparison comparison;
  tn_arena memory;
} held_comparison;

static void finish_comparison(tn_object *object) {
  tn_arena_free(object->context, &((held_comparison *)object)->memory);
}

static const tn_class comparison_class = {.name = "comparison", .finish = finish_comparison, .is_value = true};

const tn_comparison *tn_recording_compare(tn_scope *s, const tn_recording *first, const tn_recording *second,
                                          double tolerance) {
  if (!s || !first || !second) {
    tn_fail_null(s, "recording");
    return NULL;
  }
  if (!(tolerance >= 0)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the tolerance is %g, but must be 0 or more", tolerance);
    return NULL;
  }
  held_comparison *held = tn_scope_adopt(s, tn_object_new(s, &comparison_class, sizeof *held));
  if (!held) return NULL;
  comparer c = {.s = s,
                .first.recording = first,
                .second.recording = second,
                .tolerance = tolerance,
                .memory = &held->memory,
                .result = &held->comparison,
                .earliest.context = s->context,
                .worst.context = s->context};
  tn_status status = compare(&c);
  tn_reader_free(&c.first);
  tn_reader_free(&c.second);
  tn_pairing_free(s->context, &c.pairing);
  tn_free(s->context, c.largest.items);
  tn_free(s->context, c.only_first.items);
  tn_free(s->context, c.only_second.items);
  tn_text_free(&c.earliest);
  tn_text_free(&c.worst);
  return status == TN_OK ? &held->comparison : NULL;
}
