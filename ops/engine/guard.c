/* Works out which values of a network have to be looked at.
 *
 * Sizes: each value has a bound on its magnitude, which grows from layer to layer. One whose bound nears overflow, or
 * that has none, as a root or a quotient, is looked at; its bound then starts anew. So no layer ever reads a NaN or an
 * infinity in a run that passes.
 *
 * Zeros: arithmetic and copies are trusted with their signs. Other layers are not, so where a sign can reach an output,
 * they must read no -0, and write no zero if they could make a -0. A sign that reaches a divisor shows as an infinity.
 */
#include "ops/engine/guard.h"
#include <math.h>

/* Leaves room for the sums inside a product or a pool, which nobody sees. */
static const double LARGEST_BOUND = 0x1p96, LARGEST_SUM = 0x1p126;

typedef struct fact {
  double bound;
  bool is_quantized; /* somewhere on its way */
  bool sign_shows;   /* that of a zero, in some output */
  bool may_be_minus_zero;
  unsigned hazards;
} fact;

typedef struct prover {
  tn_scope *s;
  tn_arena *scratch;
  const tn_network *network;
  tn_guard *guard;
  fact *facts;
} prover;

static bool is_minus_zero(float x) { return x == 0 && signbit(x); }

/* Unlike fmax, keeps a NaN. */
static double larger(double a, double b) { return a > b || isnan(a) ? a : b; }

static double map_bound(tn_map map, double bound) {
  switch (map.kind) {
  case TN_MAP_LINEAR: return fabsf(map.a) * bound + fabsf(map.b);
  case TN_MAP_CLAMP: return fmax(fabs(fmin(fmax(-bound, map.a), map.b)), fabs(fmin(fmax(bound, map.a), map.b)));
  case TN_MAP_LEAKY: return bound * larger(fabsf(map.a), 1);
  case TN_MAP_SIGMOID:
  case TN_MAP_TANH: return 1;
  case TN_MAP_SQUARE: return bound * bound;
  case TN_MAP_SQRT: return INFINITY;
  default: return bound;
  }
}

/* Of the sums, before any map. */
static tn_status product_bound(const prover *p, const tn_layer *layer, double *bound) {
  size_t columns = (size_t)layer->output_channels;
  size_t rows = (size_t)(layer->y.taps * layer->x.taps * (layer->input_channels / layer->groups));
  double *sums = tn_arena_zeroed(p->s, p->scratch, columns, sizeof *sums), input = p->facts[layer->input].bound;
  if (!sums) return tn_failure(p->s);
  if (layer->precision == TN_PRECISION_INT8) input = fmin(input, fmaxf(-layer->low, layer->high));
  /* Release 0.1 wrote such ranges, which would clamp everything to zero. */
  p->guard->never_passes |= layer->precision == TN_PRECISION_INT8 && layer->low == 0 && layer->high == 0;
  for (size_t row = 0; row < rows; row++)
    for (size_t column = 0; column < columns; column++) sums[column] += fabsf(layer->weights[row * columns + column]);
  *bound = 0;
  for (size_t column = 0; column < columns; column++)
    *bound = larger(*bound, sums[column] * input + fabsf(layer->bias[column]));
  if (layer->other != TN_NO_OPERAND) *bound += p->facts[layer->other].bound;
  p->guard->never_passes |= !(*bound <= LARGEST_SUM);
  return TN_OK;
}

static tn_status follow_size(const prover *p, const tn_layer *layer) {
  fact *output = &p->facts[layer->output];
  double bound = p->facts[layer->input].bound, other = layer->other == TN_NO_OPERAND ? 0 : p->facts[layer->other].bound;
  switch (layer->kind) {
  case TN_LAYER_PRODUCT: TN_TRY(product_bound(p, layer, &bound)); break;
  case TN_LAYER_ADD:
  case TN_LAYER_SUBTRACT: bound += other; break;
  case TN_LAYER_MULTIPLY: bound *= other; break;
  case TN_LAYER_DIVIDE: bound = INFINITY; break;
  case TN_LAYER_SOFTMAX: bound = 1; break;
  default: bound = fmax(bound, other);
  }
  output->is_quantized |= layer->precision == TN_PRECISION_INT8 || p->facts[layer->input].is_quantized ||
                          (layer->other != TN_NO_OPERAND && p->facts[layer->other].is_quantized);
  for (const tn_map *map = layer->maps; map < layer->maps + layer->map_count; map++) {
    /* Such a zero may stand for a negative number that was clamped or rounded, whose root is NaN. */
    if (map->kind == TN_MAP_SQRT && output->is_quantized) output->hazards |= TN_HAZARD_ZERO;
    p->guard->never_passes |= map->kind == TN_MAP_LEAKY && !isfinite(map->a);
    bound = map_bound(*map, bound);
  }
  if (!(bound <= LARGEST_BOUND)) {
    output->hazards |= TN_HAZARD_LARGE;
    bound = TN_LARGEST_ORDINARY;
  }
  output->bound = fmax(output->bound, bound); /* several copies may write it */
  return TN_OK;
}

/* Whether the sign of a zero that the layer reads has no bearing on what it writes. */
static bool ignores_signs(const tn_layer *layer) {
  if (layer->kind != TN_LAYER_MAP) return layer->kind == TN_LAYER_PRODUCT || layer->kind == TN_LAYER_SOFTMAX;
  tn_map map = layer->maps[0];
  return map.kind == TN_MAP_SIGMOID || map.kind == TN_MAP_ABS || map.kind == TN_MAP_SQUARE ||
         (map.kind == TN_MAP_LINEAR && map.b != 0);
}

static bool may_make_minus_zero(const tn_layer *layer) {
  bool may = false;
  for (int64_t i = 0; layer->kind == TN_LAYER_PRODUCT && i < layer->output_channels; i++)
    may |= is_minus_zero(layer->bias[i]);
  for (const tn_map *map = layer->maps; map < layer->maps + layer->map_count; map++)
    may |= map->kind == TN_MAP_LEAKY && map->a <= 0;
  return may;
}

static void forbid_minus_zero(const prover *p, size_t value) {
  if (value == TN_NO_OPERAND || !p->facts[value].may_be_minus_zero) return;
  p->facts[value].hazards |= TN_HAZARD_MINUS_ZERO;
  p->facts[value].may_be_minus_zero = false;
}

static void follow_signs(const prover *p, const tn_layer *layer) {
  fact *output = &p->facts[layer->output];
  /* A back end may take such a clamp for an earlier one with the other zero, or the reverse. */
  for (const tn_map *map = layer->maps; map < layer->maps + layer->map_count; map++)
    p->guard->never_passes |= map->kind == TN_MAP_CLAMP && (is_minus_zero(map->a) || is_minus_zero(map->b));
  if (!output->sign_shows) return;
  if (may_make_minus_zero(layer)) output->hazards |= TN_HAZARD_ZERO;
  if (ignores_signs(layer)) return;
  bool is_linear = layer->kind == TN_LAYER_MAP && layer->maps[0].kind == TN_MAP_LINEAR;
  if (is_linear || layer->kind == TN_LAYER_MULTIPLY || layer->kind == TN_LAYER_DIVIDE) {
    output->may_be_minus_zero = true;
  } else if (layer->kind == TN_LAYER_ADD) {
    output->may_be_minus_zero = p->facts[layer->input].may_be_minus_zero && p->facts[layer->other].may_be_minus_zero;
  } else if (layer->kind == TN_LAYER_SUBTRACT || layer->kind == TN_LAYER_COPY) {
    output->may_be_minus_zero |= p->facts[layer->input].may_be_minus_zero;
  } else {
    forbid_minus_zero(p, layer->input);
    forbid_minus_zero(p, layer->other);
  }
}

static void mark_shown_signs(const prover *p) {
  const tn_network *network = p->network;
  for (size_t i = 0; i < network->output_count; i++) p->facts[network->outputs[i]].sign_shows = true;
  for (size_t i = network->layer_count; i-- > 0;) {
    const tn_layer *layer = network->layers[i];
    if (!p->facts[layer->output].sign_shows || ignores_signs(layer)) continue;
    p->facts[layer->input].sign_shows = true;
    if (layer->other != TN_NO_OPERAND) p->facts[layer->other].sign_shows = true;
  }
}

static void start_facts(const prover *p) {
  for (size_t i = 0; i < p->network->value_count; i++) {
    const tn_network_value *value = &p->network->values[i];
    fact *f = &p->facts[i];
    if (i < p->network->input_count)
      *f = (fact){.bound = TN_LARGEST_ORDINARY, .may_be_minus_zero = true, .hazards = TN_HAZARD_LARGE};
    for (size_t k = 0; value->constant && k < value->count; k++) {
      f->bound = larger(f->bound, fabsf(value->constant[k]));
      f->may_be_minus_zero |= is_minus_zero(value->constant[k]);
    }
    p->guard->never_passes |= !(f->bound <= LARGEST_BOUND);
  }
}

static void guard_value(const prover *p, size_t value) {
  p->guard->values[p->guard->count++] = (tn_guarded){p->network->values[value].count, p->facts[value].hazards};
  p->facts[value].hazards = 0;
}

static tn_status list_guarded(const prover *p, tn_arena *arena, tn_network *network) {
  size_t most = network->output_count;
  for (size_t i = 0; i < network->value_count; i++) most += p->facts[i].hazards != 0;
  size_t *outputs = tn_arena_allocate(p->s, p->scratch, most, sizeof *outputs);
  p->guard->values = tn_arena_allocate(p->s, arena, most, sizeof *p->guard->values);
  if (!outputs || !p->guard->values) return tn_failure(p->s);
  memcpy(outputs, network->outputs, network->output_count * sizeof *outputs);
  network->outputs = outputs;
  for (size_t i = 0; i < network->input_count; i++) guard_value(p, i);
  for (size_t i = 0; i < network->output_count; i++) guard_value(p, outputs[i]);
  for (size_t i = 0; i < network->value_count; i++) {
    if (!p->facts[i].hazards) continue;
    p->guard->never_passes |= network->values[i].constant != NULL;
    outputs[network->output_count++] = i;
    guard_value(p, i);
  }
  return TN_OK;
}

tn_status tn_guard_make(tn_scope *s, tn_arena *arena, tn_arena *scratch, tn_network *network, tn_guard *guard) {
  prover p = {s, scratch, network, guard, tn_arena_zeroed(s, scratch, network->value_count, sizeof *p.facts)};
  if (!p.facts) return tn_failure(s);
  start_facts(&p);
  mark_shown_signs(&p);
  for (size_t i = 0; i < network->layer_count; i++) {
    TN_TRY(follow_size(&p, network->layers[i]));
    follow_signs(&p, network->layers[i]);
  }
  return list_guarded(&p, arena, network);
}

bool tn_guard_passes(const tn_context *context, const tn_guard *guard, float *const *data, size_t first, size_t end) {
  tn_hazard_finder find = *TN_SIMD_PICK(context, tn_find_hazards);
  for (size_t i = first; i < end; i++)
    if (guard->values[i].hazards && find(data[i], guard->values[i].count) & guard->values[i].hazards) return false;
  return true;
}
