/* Which nodes are products, and what those that may follow one do. Fusion and engines both go by this. */
#ifndef TENON_OPS_NN_DESCRIBE_H
#define TENON_OPS_NN_DESCRIBE_H

#include "executor/graph/rewrite.h"
#include <math.h>

typedef enum tn_product_kind {
  TN_PRODUCT_NONE,
  TN_PRODUCT_CONVOLUTION,
  TN_PRODUCT_DEPTHWISE,
  TN_PRODUCT_MATRIX,
  TN_PRODUCT_FUSED /* what fusion makes of the others; tn_product_kind_of does not know it */
} tn_product_kind;

tn_product_kind tn_product_kind_of(const tn_node *node);

/* As tn_fuse_products, but each _FusedProduct has at most one stage, which is early and no division. */
tn_status tn_fuse_products_for_engines(tn_scope *s, tn_graph *graph);

/* The same for some products only. Each of them that can becomes a _FusedProduct, even with nothing to take in. */
typedef bool (*tn_product_choice)(const tn_graph *graph, const tn_node *node);
tn_status tn_fuse_chosen_products(tn_scope *s, tn_graph *graph, tn_product_choice chooses);

/* Whether a matrix product transposes its first or its second input. */
bool tn_node_transposes(const tn_node *node, size_t input);

bool tn_node_has_channels_first(const tn_node *node);

/* What a node does to each element x of one input. Its other input, if it has two, is y. */
typedef enum tn_pointwise_kind {
  TN_POINTWISE_NONE,
  /* Of x alone. */
  TN_POINTWISE_NEGATE,
  TN_POINTWISE_CLAMP,
  TN_POINTWISE_LEAKY,
  TN_POINTWISE_ELU,
  TN_POINTWISE_SIGMOID,
  TN_POINTWISE_TANH,
  TN_POINTWISE_ABS,
  TN_POINTWISE_SQUARE,
  TN_POINTWISE_SQRT,
  /* Of x and y, which broadcast. */
  TN_POINTWISE_ADD,
  TN_POINTWISE_SUBTRACT,
  TN_POINTWISE_MULTIPLY,
  TN_POINTWISE_DIVIDE,
  TN_POINTWISE_MAXIMUM,
  TN_POINTWISE_MINIMUM,
  /* Of x and vectors along its channels. */
  TN_POINTWISE_BIAS,
  TN_POINTWISE_NORMALIZE,
  TN_POINTWISE_KIND_COUNT
} tn_pointwise_kind;

typedef struct tn_pointwise {
  tn_pointwise_kind kind;
  bool is_reversed; /* y is the first operand */
  bool has_channels_first, is_training;
  size_t operand_count;
  const tn_tensor *operands[4]; /* y; or the scale, offset, mean and variance of TN_POINTWISE_NORMALIZE */
  float low, high;              /* of a clamp; either may be infinite */
  float slope, epsilon;
} tn_pointwise;

/* The kind that the op alone tells. */
tn_pointwise_kind tn_pointwise_kind_of(const tn_node *node);

/* Describes a node, with input `side` as x. A maximum or a minimum with one finite float32 becomes a clamp. */
tn_pointwise tn_pointwise_of(const tn_graph *graph, const tn_node *node, size_t side);

/* Whether it is factor * x + shift once its operands are constant. */
bool tn_pointwise_is_affine(const tn_pointwise *step);

typedef struct tn_affine {
  double factor, shift;
} tn_affine;

static inline bool tn_is_negative_zero(double value) { return value == 0 && signbit(value); }

/* The shift that changes nothing. Adding +0 would turn -0 into +0. */
#define TN_NO_SHIFT (-0.f)

/* One channel of a batch norm, as the op and fusion both compute it: (x - mean) * scale + offset. */
typedef struct tn_norm_terms {
  float mean, scale, offset;
} tn_norm_terms;

/* In inference the mean goes into the offset, which saves a step, unless it is so large that precision would be lost,
 * or the offset is -0, which lets the sign of a zero through.
 */
tn_norm_terms tn_norm_terms_of(tn_norm_terms given, float variance, float epsilon, bool is_training);

static inline double tn_at_channel(const tn_tensor *value, size_t channel) {
  return ((const float *)value->data)[value->count == 1 ? 0 : channel];
}

/* For an affine step whose operands are float32 constants with one element, or one for each channel. */
static inline tn_affine tn_pointwise_affine(const tn_pointwise *step, size_t channel) {
  if (step->kind == TN_POINTWISE_NEGATE) return (tn_affine){-1, TN_NO_SHIFT};
  double y = tn_at_channel(step->operands[0], channel);
  switch (step->kind) {
  case TN_POINTWISE_SUBTRACT: return step->is_reversed ? (tn_affine){-1, y} : (tn_affine){1, -y};
  case TN_POINTWISE_MULTIPLY: return (tn_affine){y, TN_NO_SHIFT};
  case TN_POINTWISE_DIVIDE: return (tn_affine){1 / y, TN_NO_SHIFT};
  case TN_POINTWISE_NORMALIZE: {
    double offset = tn_at_channel(step->operands[1], channel), mean = tn_at_channel(step->operands[2], channel);
    double factor = y / sqrt(tn_at_channel(step->operands[3], channel) + step->epsilon);
    return (tn_affine){factor, offset - mean * factor};
  }
  default: return (tn_affine){1, y};
  }
}

#endif
