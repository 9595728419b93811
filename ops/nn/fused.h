/* _FusedProduct: a grouped Conv2D with an epilogue and a curve, on tensors that it reads under the shapes in its attrs.
 */
#ifndef TENON_OPS_NN_FUSED_H
#define TENON_OPS_NN_FUSED_H

#include "ops/nn/product.h"

/* Its inputs. An empty residual is none. */
enum { TN_FUSED_INPUT, TN_FUSED_FILTER, TN_FUSED_TERMS, TN_FUSED_RESIDUAL };

typedef struct tn_fused {
  tn_product product;
  tn_epilogue epilogue; /* but for its pointers */
  int64_t operation;    /* of the curve, or -1 */
  tn_curve curve;
} tn_fused;

/* Fills a zeroed `fused` from the attrs of the call. It holds no pointer until it is planned. */
tn_status tn_fused_read(tn_call *call, tn_fused *fused);
tn_status tn_fused_plan(tn_call *call, tn_fused *fused, size_t threads);

tn_product_data tn_fused_data(const tn_fused *fused, tn_tensor *const *inputs, void *output);

#endif
