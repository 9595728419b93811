#include "formats/recording/pairing.h"
#include "formats/recording/health.h"
#include "formats/recording/json.h"
#include <math.h>

static uint64_t hash_of(const char *op_type, const char *name, uint64_t thread) {
  return tn_hash_mix(tn_hash_text(*name ? name : op_type), thread);
}

tn_series *tn_pairing_find(const tn_pairing *pairing, const char *op_type, const char *name, uint64_t thread) {
  uint64_t hash = hash_of(op_type, name, thread);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&pairing->table, hash, &cursor, &index);) {
    tn_series *series = pairing->series.items[index];
    if (series->thread == thread && strcmp(series->name, name) == 0 && (*name || strcmp(series->op_type, op_type) == 0))
      return series;
  }
  return NULL;
}

tn_series *tn_pairing_add(tn_scope *s, tn_pairing *pairing, const char *op_type, const char *name, uint64_t thread) {
  tn_series *series = tn_pairing_find(pairing, op_type, name, thread);
  if (series) return series;
  series = tn_arena_zeroed(s, &pairing->memory, 1, sizeof *series);
  if (!series) return NULL;
  series->op_type = tn_arena_text(s, &pairing->memory, op_type, strlen(op_type));
  series->name = tn_arena_text(s, &pairing->memory, name, strlen(name));
  series->thread = thread;
  if (!series->op_type || !series->name || TN_MAKE_ROOM(s, &pairing->series, 1) != TN_OK ||
      tn_table_add(s, &pairing->table, hash_of(op_type, name, thread), (uint32_t)pairing->series.count) != TN_OK)
    return NULL;
  return pairing->series.items[pairing->series.count++] = series;
}

void tn_pairing_free(const tn_context *context, tn_pairing *pairing) {
  for (size_t i = 0; i < pairing->series.count; i++) tn_free(context, pairing->series.items[i]->positions.items);
  tn_free(context, pairing->series.items);
  tn_table_free(context, &pairing->table);
  tn_arena_free(context, &pairing->memory);
  *pairing = (tn_pairing){0};
}

double tn_numbers_compare(double a, double b, double tolerance) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  if (!isfinite(a) || !isfinite(b)) return INFINITY;
  double error = fabs(a - b);
  return error > tolerance * (1 + fmin(fabs(a), fabs(b))) ? error : 0;
}

static __int128 integer_at(const tn_tensor *tensor, size_t i) {
  if (tensor->dtype == TN_UINT64) return ((const uint64_t *)tensor->data)[i];
  return tn_tensor_integer(tensor, i);
}

static double compare_element(const tn_tensor *a, const tn_tensor *b, size_t i, double tolerance) {
  if (a->dtype == TN_STRING) {
    tn_string x = ((const tn_string *)a->data)[i], y = ((const tn_string *)b->data)[i];
    return x.length == y.length && memcmp(x.bytes, y.bytes, x.length) == 0 ? 0 : INFINITY;
  }
  if (a->dtype == TN_BOOL) return ((const uint8_t *)a->data)[i] != ((const uint8_t *)b->data)[i];
  if (tn_dtype_in(a->dtype, TN_INTEGERS)) {
    __int128 x = integer_at(a, i), y = integer_at(b, i);
    double error = (double)(x > y ? x - y : y - x);
    return error > tolerance ? error : 0;
  }
  double error = 0;
  for (size_t parts = tn_part_count(a->dtype), place = i * parts; place < (i + 1) * parts; place++)
    error = fmax(error, tn_numbers_compare(tn_part_at(a, place), tn_part_at(b, place), tolerance));
  return error;
}

tn_mismatch tn_tensors_compare(const tn_tensor *a, const tn_tensor *b, double tolerance) {
  tn_mismatch mismatch = {0};
  if (tn_tensor_identical(a, b)) return mismatch;
  for (size_t i = 0; i < a->count; i++) {
    double error = compare_element(a, b, i, tolerance);
    if (error == 0) continue;
    if (mismatch.count++ == 0) mismatch.first = i;
    if (error > mismatch.error) {
      mismatch.error = error;
      mismatch.worst = i;
    }
  }
  return mismatch;
}

void tn_describe_elements(tn_text *text, const tn_tensor *a, const tn_tensor *b, size_t element) {
  tn_text_printf(text, "element ");
  tn_json_place(text, a->shape, element);
  tn_text_printf(text, ": ");
  tn_json_element(text, a, element, true);
  tn_text_printf(text, " against ");
  tn_json_element(text, b, element, true);
}

static bool are_of_one_kind(tn_dtype a, tn_dtype b) {
  const uint32_t kinds[] = {TN_INTEGERS, TN_FLOATS, TN_COMPLEXES};
  for (size_t i = 0; i < TN_COUNT_OF(kinds); i++)
    if (tn_dtype_in(a, kinds[i])) return tn_dtype_in(b, kinds[i]);
  return a == b;
}

static void compare_tensor(const tn_tensor *got, const tn_tensor *expected, double tolerance, tn_difference *difference,
                           tn_text *message) {
  if (!are_of_one_kind(got->dtype, expected->dtype) || !tn_shape_equal(got->shape, expected->shape)) {
    difference->count = TN_MAX(got->count, 1);
    difference->error = INFINITY;
    tn_text_printf(message, "%s %s against %s %s", tn_dtype_name(got->dtype), TN_SHAPE_TEXT(got->shape),
                   tn_dtype_name(expected->dtype), TN_SHAPE_TEXT(expected->shape));
    return;
  }
  tn_mismatch mismatch = tn_tensors_compare(got, expected, tolerance);
  difference->count = mismatch.count;
  if (!mismatch.count) mismatch = tn_tensors_compare(got, expected, 0);
  difference->error = mismatch.error;
  if (mismatch.count) tn_describe_elements(message, got, expected, mismatch.worst);
  if (difference->count) tn_text_printf(message, " (%zu of %zu differ)", mismatch.count, got->count);
}

tn_status tn_require_tolerance(tn_scope *s, double tolerance) {
  return tolerance >= 0 ? TN_OK
                        : tn_fail(s, TN_INVALID_ARGUMENT, "the tolerance is %g, but must be 0 or more", tolerance);
}

static tn_status require_elements(tn_scope *s, const tn_tensor *tensor) {
  if (!s || !tensor) return tn_fail_null(s, "a tensor to compare");
  if (tn_tensor_data(tensor) && !tn_dtype_in(tensor->dtype, TN_OPAQUES)) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "a %s tensor with no elements to read cannot be compared",
                 tn_dtype_name(tensor->dtype));
}

const tn_difference *tn_tensor_compare(tn_scope *s, const tn_tensor *got, const tn_tensor *expected, double tolerance) {
  if (require_elements(s, got) != TN_OK || require_elements(s, expected) != TN_OK ||
      tn_require_tolerance(s, tolerance) != TN_OK)
    return NULL;
  tn_arena *memory = tn_result_memory(s);
  tn_difference *difference = memory ? tn_arena_zeroed(s, memory, 1, sizeof *difference) : NULL;
  if (!difference) return NULL;
  difference->op_type = difference->name = "";
  tn_text message = {.context = s->context};
  compare_tensor(got, expected, tolerance, difference, &message);
  if (tn_text_status(s, &message) == TN_OK)
    difference->message = tn_arena_text(s, memory, tn_text_string(&message), message.length);
  tn_text_free(&message);
  return difference->message ? difference : NULL;
}
