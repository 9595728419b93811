#include "formats/recording/pairing.h"
#include "formats/recording/health.h"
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

static double compare_element(const tn_tensor *a, const tn_tensor *b, size_t i, double tolerance) {
  if (a->dtype == TN_STRING) {
    tn_string x = ((const tn_string *)a->data)[i], y = ((const tn_string *)b->data)[i];
    return x.length == y.length && memcmp(x.bytes, y.bytes, x.length) == 0 ? 0 : INFINITY;
  }
  if (a->dtype == TN_BOOL) return ((const uint8_t *)a->data)[i] != ((const uint8_t *)b->data)[i];
  if (tn_dtype_in(a->dtype, TN_INTEGERS)) {
    /* Flipping the top bit puts signed numbers in unsigned order, where the distance cannot overflow. */
    uint64_t flip = (uint64_t)(a->dtype != TN_UINT64) << 63;
    uint64_t x = flip ? (uint64_t)tn_tensor_integer(a, i) ^ flip : ((const uint64_t *)a->data)[i];
    uint64_t y = flip ? (uint64_t)tn_tensor_integer(b, i) ^ flip : ((const uint64_t *)b->data)[i];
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
