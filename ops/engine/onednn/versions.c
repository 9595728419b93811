/* The calls that differ between oneDNN 2 and 3. */
#include "onednn.h"
#include <stdlib.h>

#define ENGINE (b->x->device->engine)
#define SOURCE (t->arguments[0].layout)
#define DESTINATION (t->arguments[1].layout)
#define SECOND_SOURCE (t->arguments[2].layout)

#if DNNL_VERSION_MAJOR >= 3

static void free_layout(void *made) { dnnl_memory_desc_destroy(made); }

layout layout_new(builder *b, dnnl_data_type_t type, int rank, const dnnl_dim_t *dims, const dnnl_dim_t *strides) {
  dnnl_memory_desc_t made;
  dnnl_status_t status = strides ? dnnl_memory_desc_create_with_strides(&made, rank, dims, type, strides)
                                 : dnnl_memory_desc_create_with_tag(&made, rank, dims, type, dnnl_format_tag_any);
  return check_dnnl(b->s, status) == TN_OK ? own(b, made, free_layout) : NULL;
}

dnnl_status_t append_function(dnnl_post_ops_t ops, dnnl_alg_kind_t function, float alpha, float beta) {
  return dnnl_post_ops_append_eltwise(ops, function, alpha, beta);
}

dnnl_status_t append_sum(dnnl_post_ops_t ops) { return dnnl_post_ops_append_sum(ops, 1, 0, dnnl_data_type_undef); }

tn_status set_scales(builder *b, step *t, dnnl_primitive_attr_t attr, int role, size_t count, const float *scales,
                     bool has_groups) {
  int channels_mask = has_groups ? 3 : 1; /* a bit for each axis along which the scales vary */
  TRY_DNNL(b->s, dnnl_primitive_attr_set_scales_mask(attr, role, role == DNNL_ARG_SRC ? 0 : channels_mask));
  return add_argument(b, t, DNNL_ARG_ATTR_SCALES | role,
                      layout_new(b, dnnl_f32, 1, (dnnl_dims_t){(dnnl_dim_t)count}, (dnnl_dims_t){1}),
                      copy_constant(b, scales, count * sizeof *scales));
}

float bias_for_scale(float bias, float scale) {
  (void)scale;
  return bias;
}

dnnl_status_t describe_convolution(const builder *b, const step *t, layout weights, layout bias, const window *w,
                                   dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made) {
  return dnnl_convolution_forward_primitive_desc_create(made, ENGINE, dnnl_forward_inference, dnnl_convolution_direct,
                                                        SOURCE, weights, bias, DESTINATION, w->strides, w->gaps,
                                                        w->before, w->after, attr);
}

dnnl_status_t describe_pool(const builder *b, const step *t, dnnl_alg_kind_t kind, const window *w,
                            dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made) {
  return dnnl_pooling_forward_primitive_desc_create(made, ENGINE, dnnl_forward_inference, kind, SOURCE, DESTINATION,
                                                    w->strides, w->taps, w->gaps, w->before, w->after, attr);
}

dnnl_status_t describe_function(const builder *b, const step *t, dnnl_alg_kind_t function, float alpha, float beta,
                                dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made) {
  return dnnl_eltwise_forward_primitive_desc_create(made, ENGINE, dnnl_forward_inference, function, SOURCE, DESTINATION,
                                                    alpha, beta, attr);
}

dnnl_status_t describe_binary(const builder *b, const step *t, dnnl_alg_kind_t kind, dnnl_primitive_attr_t attr,
                              dnnl_primitive_desc_t *made) {
  return dnnl_binary_primitive_desc_create(made, ENGINE, kind, SOURCE, SECOND_SOURCE, DESTINATION, attr);
}

dnnl_status_t describe_softmax(const builder *b, const step *t, dnnl_primitive_attr_t attr,
                               dnnl_primitive_desc_t *made) {
  return dnnl_softmax_forward_primitive_desc_create(made, ENGINE, dnnl_forward_inference, dnnl_softmax_accurate, SOURCE,
                                                    DESTINATION, 1, attr);
}

#else

layout layout_new(builder *b, dnnl_data_type_t type, int rank, const dnnl_dim_t *dims, const dnnl_dim_t *strides) {
  dnnl_memory_desc_t *made = own_zeroed(b, 1, sizeof *made);
  if (!made) return NULL;
  dnnl_status_t status = strides ? dnnl_memory_desc_init_by_strides(made, rank, dims, type, strides)
                                 : dnnl_memory_desc_init_by_tag(made, rank, dims, type, dnnl_format_tag_any);
  return check_dnnl(b->s, status) == TN_OK ? made : NULL;
}

dnnl_status_t append_function(dnnl_post_ops_t ops, dnnl_alg_kind_t function, float alpha, float beta) {
  return dnnl_post_ops_append_eltwise(ops, 1, function, alpha, beta);
}

dnnl_status_t append_sum(dnnl_post_ops_t ops) { return dnnl_post_ops_append_sum(ops, 1); }

tn_status set_scales(builder *b, step *t, dnnl_primitive_attr_t attr, int role, size_t count, const float *scales,
                     bool has_groups) {
  (void)t;
  (void)role;
  (void)has_groups;
  return check_dnnl(b->s, dnnl_primitive_attr_set_output_scales(attr, (dnnl_dim_t)count, count > 1 ? 2 : 0, scales));
}

float bias_for_scale(float bias, float scale) { return bias / scale; }

static dnnl_status_t describe(const builder *b, dnnl_status_t status, const void *operation, dnnl_primitive_attr_t attr,
                              dnnl_primitive_desc_t *made) {
  return status != dnnl_success ? status : dnnl_primitive_desc_create(made, operation, attr, ENGINE, NULL);
}

dnnl_status_t describe_convolution(const builder *b, const step *t, layout weights, layout bias, const window *w,
                                   dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made) {
  dnnl_convolution_desc_t operation;
  dnnl_status_t status =
      dnnl_dilated_convolution_forward_desc_init(&operation, dnnl_forward_inference, dnnl_convolution_direct, SOURCE,
                                                 weights, bias, DESTINATION, w->strides, w->gaps, w->before, w->after);
  return describe(b, status, &operation, attr, made);
}

dnnl_status_t describe_pool(const builder *b, const step *t, dnnl_alg_kind_t kind, const window *w,
                            dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made) {
  dnnl_pooling_v2_desc_t operation;
  dnnl_status_t status = dnnl_pooling_v2_forward_desc_init(
      &operation, dnnl_forward_inference, kind, SOURCE, DESTINATION, w->strides, w->taps, w->gaps, w->before, w->after);
  return describe(b, status, &operation, attr, made);
}

dnnl_status_t describe_function(const builder *b, const step *t, dnnl_alg_kind_t function, float alpha, float beta,
                                dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made) {
  dnnl_eltwise_desc_t operation;
  dnnl_status_t status =
      dnnl_eltwise_forward_desc_init(&operation, dnnl_forward_inference, function, SOURCE, alpha, beta);
  return describe(b, status, &operation, attr, made);
}

dnnl_status_t describe_binary(const builder *b, const step *t, dnnl_alg_kind_t kind, dnnl_primitive_attr_t attr,
                              dnnl_primitive_desc_t *made) {
  dnnl_binary_desc_t operation;
  dnnl_status_t status = dnnl_binary_desc_init(&operation, kind, SOURCE, SECOND_SOURCE, DESTINATION);
  return describe(b, status, &operation, attr, made);
}

dnnl_status_t describe_softmax(const builder *b, const step *t, dnnl_primitive_attr_t attr,
                               dnnl_primitive_desc_t *made) {
  dnnl_softmax_desc_t operation;
  dnnl_status_t status = dnnl_softmax_forward_desc_init(&operation, dnnl_forward_inference, SOURCE, 1);
  return describe(b, status, &operation, attr, made);
}

#endif
