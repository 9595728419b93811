/* The oneDNN back end. Images stay channels-last between layers, which is the layout that oneDNN's fastest kernels
 * take, and values between reduced-precision products stay in that precision. */
#ifndef TENON_ONEDNN_H
#define TENON_ONEDNN_H

#include <dnnl.h>
#include <pthread.h>
#include <tenon/backend.h>
#include <tenon/kit.h>

/* Returns a failure of oneDNN's as the scope's error. */
#define TRY_DNNL(s, call) TN_TRY(check_dnnl(s, call))
tn_status check_dnnl(tn_scope *s, dnnl_status_t status);

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t layout;
#else
typedef const dnnl_memory_desc_t *layout;
#endif

enum { ALIGNMENT = 64, MOST_ARGUMENTS = 6 };

/* Keeps a scale, its inverse and a bias divided by it well inside the range of float. */
#define LEAST_SCALE 1e-15f

/* What one context's engines share. */
typedef struct device {
  dnnl_engine_t engine;
  int threads;
  int (*get_threads)(void); /* OpenMP's, or NULL */
  void (*set_threads)(int);
  bool has_vnni, has_bf16;
  pthread_mutex_t lock; /* over `constants` */
  struct constant *constants;
} device;

/* A value as it is stored: itself, or as an integer that many times `scale`. */
typedef struct form {
  dnnl_data_type_t type;
  float scale;
} form;

typedef enum place { IN_WORKSPACE, IN_INPUT, IN_OUTPUT, IN_CONSTANT } place;

typedef struct buffer {
  place place;
  size_t at; /* an offset in the workspace, or the number of an input or output */
  void *constant;
  size_t bytes;
  bool is_used;
  size_t first_step, last_step;
} buffer;

typedef struct argument {
  int role; /* DNNL_ARG_* */
  layout layout;
  buffer *buffer;
} argument;

/* Quantizes padded images, and lays the inputs under each window's row side by side, as the channels of one pixel. */
typedef struct gathering {
  int64_t batch;
  tn_layer_axis y, x;
  size_t channels, copies;
  size_t run, row_bytes;
  float factor;
  uint8_t zero;
} gathering;

/* What a window slides over. */
typedef struct source {
  buffer *buffer;
  form form;
  int zero; /* the integer that stands for 0 */
} source;

/* A primitive, a copy or a gathering, from its first argument to its second. */
typedef struct step {
  struct step *next;
  dnnl_primitive_t primitive;
  const tn_layer *copy;
  const gathering *gathering;
  int argument_count;
  argument arguments[MOST_ARGUMENTS];
} step;

typedef struct executable {
  device *device;
  step *steps;
  size_t step_count;
  struct resource *resources;
  pthread_mutex_t lock; /* over `idle_runners` */
  struct runner *idle_runners;
} executable;

/* An executable in the making. */
typedef struct builder {
  tn_scope *s;
  const tn_network *network;
  executable *x;
  step **next_step;
  struct stored_value *values;
} builder;

/* resources.c. Each gives something that lasts as long as the executable, or NULL with the scope's error set. */

tn_status out_of_memory(tn_scope *s);
static inline tn_status failure(const builder *b) {
  tn_status code = tn_error_code(b->s);
  return code != TN_OK ? code : TN_OUT_OF_MEMORY;
}

/* Takes over `object`, which may be NULL for want of memory. */
void *own(builder *b, void *object, tn_destructor destroy);
void *own_zeroed(builder *b, size_t count, size_t size);
void free_resources(executable *x);

/* A block for share_constant, which takes it over. Engines that differ only in their shapes so hold one copy. */
void *new_constant(builder *b, size_t bytes);
buffer *share_constant(builder *b, void *block, size_t bytes);
buffer *copy_constant(builder *b, const void *data, size_t bytes);

/* versions.c: what differs between oneDNN 2 and 3. */

typedef struct window {
  dnnl_dims_t taps, strides, gaps, before, after;
} window;

/* `strides` is NULL to let a primitive choose. */
layout layout_new(builder *b, dnnl_data_type_t type, int rank, const dnnl_dim_t *dims, const dnnl_dim_t *strides);

dnnl_status_t append_function(dnnl_post_ops_t ops, dnnl_alg_kind_t function, float alpha, float beta);
dnnl_status_t append_sum(dnnl_post_ops_t ops);

/* Has the primitive of `t` multiply by `scales`: one for all of its source, or one for each channel of its weights. */
tn_status set_scales(builder *b, step *t, dnnl_primitive_attr_t attr, int role, size_t count, const float *scales,
                     bool has_groups);

/* What to give as the bias of sums that are scaled, so that `bias` is added after the scale. */
float bias_for_scale(float bias, float scale);

/* Each describes a primitive for the source and destination of `t`, its first two arguments. */
dnnl_status_t describe_convolution(const builder *b, const step *t, layout weights, layout bias, const window *w,
                                   dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made);
dnnl_status_t describe_pool(const builder *b, const step *t, dnnl_alg_kind_t kind, const window *w,
                            dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made);
dnnl_status_t describe_function(const builder *b, const step *t, dnnl_alg_kind_t function, float alpha, float beta,
                                dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *made);
dnnl_status_t describe_binary(const builder *b, const step *t, dnnl_alg_kind_t kind, dnnl_primitive_attr_t attr,
                              dnnl_primitive_desc_t *made);
dnnl_status_t describe_softmax(const builder *b, const step *t, dnnl_primitive_attr_t attr,
                               dnnl_primitive_desc_t *made);

/* build.c */

tn_status build_steps(builder *b, size_t *workspace);

/* The form in which a value is written, and its buffer in any form, converted first if need be. */
form form_of(const builder *b, size_t value);
buffer *buffer_of(builder *b, size_t value, form wanted);

buffer *new_buffer(builder *b, place place, size_t at, size_t bytes);

/* Appends a step, and an argument of the last step. */
step *add_step(builder *b);
tn_status add_argument(builder *b, step *t, int role, layout layout, buffer *buffer);

/* Appends a step that copies a whole float32 value over another. */
tn_status add_plain_copy(builder *b, size_t from, size_t to);

/* Appends a step from images to a layer's output. */
step *add_window_step(builder *b, const tn_layer *layer, source input, window *w);

dnnl_primitive_attr_t attr_new(builder *b);

/* Makes the step's primitive from a description, which it takes over. */
tn_status finish_step(builder *b, step *t, dnnl_primitive_desc_t description);

/* The function of oneDNN's for a map, with its arguments. */
dnnl_alg_kind_t function_for(tn_map map, float *alpha, float *beta);

/* product.c */

/* The form in which a product computes, and that in which it takes its input. */
form working_form(const device *d, const tn_layer *layer);
form input_form(const device *d, const tn_layer *layer);
tn_status add_product(builder *b, const tn_layer *layer);

/* narrow.c. The first two change an INT8 product, and may store a block for the caller to free once it is built. */

tn_status join_outputs(builder *b, tn_layer *layer, float **block);
tn_status gather_input(builder *b, tn_layer *layer, float **block, source *gathered);
bool gathers_input(const tn_layer *layer);
void run_gathering(const gathering *g, const float *from, uint8_t *to, uint8_t *row);

/* run.c */

tn_status run_steps(tn_scope *s, executable *x, const float *const *inputs, float *const *outputs, char *workspace);
void free_runners(executable *x);

#endif
