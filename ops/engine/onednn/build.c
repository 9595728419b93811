/* From layers to steps: the form of each value, the layers other than products, and the plan of the workspace. */
#include "onednn.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

static const form FLOATS = {dnnl_f32, 1};

typedef struct stored_value {
  form form;      /* in which it is written */
  bool is_read;   /* while forms are chosen: `form` is what its readers so far want */
  buffer *buffer; /* NULL until it is first needed */
  form converted_form;
  buffer *converted; /* its latest copy in another form */
} stored_value;

static bool same_form(form a, form b) { return a.type == b.type && a.scale == b.scale; }

static size_t size_of(form f) {
  if (f.type == dnnl_f32) return 4;
  return f.type == dnnl_bf16 ? 2 : 1;
}

static void want(const builder *b, size_t number, form wanted) {
  if (number == TN_NO_OPERAND) return;
  stored_value *value = &b->values[number];
  value->form = !value->is_read || same_form(value->form, wanted) ? wanted : FLOATS;
  value->is_read = true;
}

static bool can_write(const builder *b, const tn_layer *layer, form wanted) {
  if (layer->kind == TN_LAYER_MAX_POOL) return true;
  if (layer->kind != TN_LAYER_PRODUCT || layer->other != TN_NO_OPERAND) return false;
  return size_of(working_form(b->x->device, layer)) == size_of(wanted);
}

/* A value is written in the form that all its readers want, if its layer can do that. */
static void choose_forms(const builder *b) {
  const tn_network *network = b->network;
  for (size_t i = 0; i < network->value_count; i++) b->values[i].form = FLOATS;
  for (size_t i = 0; i < network->output_count; i++) want(b, network->outputs[i], FLOATS);
  for (size_t i = network->layer_count; i-- > 0;) {
    const tn_layer *layer = network->layers[i];
    form *output = &b->values[layer->output].form;
    if (!can_write(b, layer, *output)) *output = FLOATS;
    want(b, layer->input, layer->kind == TN_LAYER_PRODUCT ? input_form(b->x->device, layer) : *output);
    want(b, layer->other, FLOATS);
  }
  for (size_t i = 0; i < network->value_count; i++)
    if (i < network->input_count || network->values[i].constant) b->values[i].form = FLOATS;
}

form form_of(const builder *b, size_t value) { return b->values[value].form; }

buffer *new_buffer(builder *b, place place, size_t at, size_t bytes) {
  buffer *made = own_zeroed(b, 1, sizeof *made);
  if (made) *made = (buffer){.place = place, .at = at, .bytes = bytes};
  return made;
}

step *add_step(builder *b) {
  step *t = own_zeroed(b, 1, sizeof *t);
  if (!t) return NULL;
  *b->next_step = t;
  b->next_step = &t->next;
  b->x->step_count++;
  return t;
}

tn_status add_argument(builder *b, step *t, int role, layout layout, buffer *buffer) {
  if (!t || !layout || !buffer) return failure(b);
  t->arguments[t->argument_count++] = (argument){role, layout, buffer};
  if (!buffer->is_used) buffer->first_step = b->x->step_count - 1;
  buffer->last_step = b->x->step_count - 1;
  buffer->is_used = true;
  return TN_OK;
}

static layout dense_layout(builder *b, dnnl_data_type_t type, int rank, const int64_t *lengths) {
  dnnl_dims_t dims = {0}, strides = {0};
  for (int axis = rank; axis-- > 0;) {
    dims[axis] = lengths[axis];
    strides[axis] = axis + 1 < rank ? strides[axis + 1] * dims[axis + 1] : 1;
  }
  return layout_new(b, type, rank, dims, strides);
}

static layout flat_layout(builder *b, size_t value, form f) {
  return dense_layout(b, f.type, 1, &(int64_t){(int64_t)b->network->values[value].count});
}

static step *add_step_between(builder *b, layout from_layout, buffer *from, layout to_layout, buffer *to) {
  step *t = add_step(b);
  bool is_made = add_argument(b, t, DNNL_ARG_SRC, from_layout, from) == TN_OK &&
                 add_argument(b, t, DNNL_ARG_DST, to_layout, to) == TN_OK;
  return is_made ? t : NULL;
}

static void free_attr(void *attr) { dnnl_primitive_attr_destroy(attr); }
static void free_description(void *description) { dnnl_primitive_desc_destroy(description); }
static void free_primitive(void *primitive) { dnnl_primitive_destroy(primitive); }

/* With scratchpads of their own, several threads can run one primitive. */
dnnl_primitive_attr_t attr_new(builder *b) {
  dnnl_primitive_attr_t attr;
  if (check_dnnl(b->s, dnnl_primitive_attr_create(&attr)) != TN_OK || !own(b, attr, free_attr)) return NULL;
  return check_dnnl(b->s, dnnl_primitive_attr_set_scratchpad_mode(attr, dnnl_scratchpad_mode_user)) ? NULL : attr;
}

tn_status finish_step(builder *b, step *t, dnnl_primitive_desc_t description) {
  if (!own(b, description, free_description)) return failure(b);
  TRY_DNNL(b->s, dnnl_primitive_create(&t->primitive, description));
  if (!own(b, t->primitive, free_primitive)) return failure(b);
  layout scratchpad = dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
  size_t bytes = scratchpad ? dnnl_memory_desc_get_size(scratchpad) : 0;
  return bytes ? add_argument(b, t, DNNL_ARG_SCRATCHPAD, scratchpad, new_buffer(b, IN_WORKSPACE, 0, bytes)) : TN_OK;
}

static tn_status add_conversion(builder *b, size_t number, form wanted) {
  stored_value *value = &b->values[number];
  value->converted = new_buffer(b, IN_WORKSPACE, 0, b->network->values[number].count * size_of(wanted));
  value->converted_form = wanted;
  layout from = flat_layout(b, number, value->form), to = flat_layout(b, number, wanted);
  step *t = add_step_between(b, from, value->buffer, to, value->converted);
  dnnl_primitive_attr_t attr = t ? attr_new(b) : NULL;
  if (!attr) return failure(b);
  float scale = value->form.scale / wanted.scale;
  if (scale != 1) TN_TRY(set_scales(b, t, attr, DNNL_ARG_SRC, 1, &scale, false));
  dnnl_primitive_desc_t description;
  dnnl_engine_t engine = b->x->device->engine;
  TRY_DNNL(b->s, dnnl_reorder_primitive_desc_create(&description, from, engine, to, engine, attr));
  return finish_step(b, t, description);
}

buffer *buffer_of(builder *b, size_t number, form wanted) {
  stored_value *value = &b->values[number];
  const tn_network_value *given = &b->network->values[number];
  size_t bytes = given->count * size_of(value->form);
  if (!value->buffer)
    value->buffer = given->constant ? copy_constant(b, given->constant, bytes) : new_buffer(b, IN_WORKSPACE, 0, bytes);
  if (!value->buffer || same_form(value->form, wanted)) return value->buffer;
  if (value->converted && same_form(value->converted_form, wanted)) return value->converted;
  return add_conversion(b, number, wanted) == TN_OK ? value->converted : NULL;
}

static layout images_layout(builder *b, form f, int64_t batch, int64_t height, int64_t width, int64_t channels) {
  return layout_new(b, f.type, 4, (dnnl_dims_t){batch, channels, height, width},
                    (dnnl_dims_t){height * width * channels, 1, width * channels, channels});
}

step *add_window_step(builder *b, const tn_layer *layer, source input, window *w) {
  const tn_layer_axis *y = &layer->y, *x = &layer->x;
  *w = (window){{y->taps, x->taps},
                {y->stride, x->stride},
                {y->dilation - 1, x->dilation - 1},
                {y->before, x->before},
                {y->after, x->after}};
  form output = form_of(b, layer->output);
  layout from = images_layout(b, input.form, layer->batch, y->input, x->input, layer->input_channels);
  layout to = images_layout(b, output, layer->batch, y->output, x->output, layer->output_channels);
  return add_step_between(b, from, input.buffer, to, buffer_of(b, layer->output, output));
}

static step *add_dense_step(builder *b, size_t from, size_t to, int rank, const int64_t *dims) {
  layout both = dense_layout(b, dnnl_f32, rank, dims);
  return add_step_between(b, both, buffer_of(b, from, FLOATS), both, buffer_of(b, to, FLOATS));
}

static tn_status add_copy(builder *b, const tn_layer *layer) {
  tn_layer *kept = own_zeroed(b, 1, sizeof *kept);
  step *t = kept ? add_dense_step(b, layer->input, layer->output, 1, &(int64_t){1}) : NULL;
  if (!t) return failure(b);
  *kept = *layer;
  kept->name = NULL;
  t->copy = kept;
  return TN_OK;
}

tn_status add_plain_copy(builder *b, size_t from, size_t to) {
  return add_copy(b, &(tn_layer){.input = from,
                                 .output = to,
                                 .rank = 1,
                                 .dims = {(int64_t)b->network->values[to].count},
                                 .input_strides = {1},
                                 .output_strides = {1}});
}

dnnl_alg_kind_t function_for(tn_map map, float *alpha, float *beta) {
  *alpha = map.a;
  *beta = map.b;
  switch (map.kind) {
  case TN_MAP_LINEAR: return dnnl_eltwise_linear;
  case TN_MAP_CLAMP: return dnnl_eltwise_clip; /* not relu, of which some kernels make -0 */
  case TN_MAP_LEAKY: return dnnl_eltwise_relu;
  case TN_MAP_ELU: *alpha = 1; return dnnl_eltwise_elu;
  case TN_MAP_SIGMOID: return dnnl_eltwise_logistic;
  case TN_MAP_TANH: return dnnl_eltwise_tanh;
  case TN_MAP_ABS: return dnnl_eltwise_abs;
  case TN_MAP_SQUARE: return dnnl_eltwise_square;
  case TN_MAP_SQRT: return dnnl_eltwise_sqrt;
  }
  return dnnl_alg_kind_undef;
}

static dnnl_alg_kind_t algorithm_for(tn_layer_kind kind) {
  switch (kind) {
  case TN_LAYER_MAX_POOL: return dnnl_pooling_max;
  case TN_LAYER_AVERAGE_POOL: return dnnl_pooling_avg_exclude_padding;
  case TN_LAYER_ADD: return dnnl_binary_add;
  case TN_LAYER_SUBTRACT: return dnnl_binary_sub;
  case TN_LAYER_MULTIPLY: return dnnl_binary_mul;
  case TN_LAYER_DIVIDE: return dnnl_binary_div;
  case TN_LAYER_MAXIMUM: return dnnl_binary_max;
  case TN_LAYER_MINIMUM: return dnnl_binary_min;
  default: return dnnl_alg_kind_undef;
  }
}

static tn_status add_layer(builder *b, const tn_layer *layer) {
  if (layer->kind == TN_LAYER_PRODUCT) return add_product(b, layer);
  if (layer->kind == TN_LAYER_COPY) return add_copy(b, layer);
  dnnl_primitive_attr_t attr = attr_new(b);
  if (!attr) return failure(b);
  dnnl_primitive_desc_t description;
  dnnl_alg_kind_t algorithm = algorithm_for(layer->kind);
  step *t;
  if (layer->kind == TN_LAYER_MAX_POOL || layer->kind == TN_LAYER_AVERAGE_POOL) {
    window w;
    form f = form_of(b, layer->output);
    t = add_window_step(b, layer, (source){buffer_of(b, layer->input, f), f, 0}, &w);
    if (!t) return failure(b);
    TRY_DNNL(b->s, describe_pool(b, t, algorithm, &w, attr, &description));
  } else if (layer->kind == TN_LAYER_MAP) {
    int64_t count = (int64_t)b->network->values[layer->input].count;
    float alpha, beta;
    algorithm = function_for(layer->maps[0], &alpha, &beta);
    t = add_dense_step(b, layer->input, layer->output, 1, &count);
    if (!t) return failure(b);
    TRY_DNNL(b->s, describe_function(b, t, algorithm, alpha, beta, attr, &description));
  } else if (layer->kind == TN_LAYER_SOFTMAX) {
    t = add_dense_step(b, layer->input, layer->output, 2, layer->dims);
    if (!t) return failure(b);
    TRY_DNNL(b->s, describe_softmax(b, t, attr, &description));
  } else {
    if (algorithm == dnnl_alg_kind_undef) return tn_fail(b->s, TN_UNSUPPORTED, "its kind is unknown to this back end");
    t = add_dense_step(b, layer->input, layer->output, layer->rank, layer->dims);
    TN_TRY(add_argument(b, t, DNNL_ARG_SRC_1, dense_layout(b, dnnl_f32, layer->rank, layer->other_dims),
                        buffer_of(b, layer->other, FLOATS)));
    TRY_DNNL(b->s, describe_binary(b, t, algorithm, attr, &description));
  }
  return finish_step(b, t, description);
}

/* Gives a buffer the first gap among the live ones, which are in the order of their offsets. Returns its end. */
static size_t place_buffer(buffer *placed, buffer **live, size_t *live_count) {
  size_t bytes = (placed->bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, position = 0;
  for (placed->at = 0; position < *live_count && live[position]->at < placed->at + bytes; position++)
    placed->at = (live[position]->at + live[position]->bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  for (size_t i = (*live_count)++; i > position; i--) live[i] = live[i - 1];
  live[position] = placed;
  return placed->at + bytes;
}

static tn_status plan_workspace(const builder *b, size_t *workspace) {
  buffer **live = calloc(b->x->step_count + 1, MOST_ARGUMENTS * sizeof *live);
  if (!live) return out_of_memory(b->s);
  size_t live_count = 0, number = 0;
  *workspace = 0;
  for (const step *t = b->x->steps; t; t = t->next, number++) {
    size_t kept = 0;
    for (size_t i = 0; i < live_count; i++)
      if (live[i]->last_step >= number) live[kept++] = live[i];
    live_count = kept;
    for (const argument *a = t->arguments; a < t->arguments + t->argument_count; a++) {
      if (a->buffer->place != IN_WORKSPACE || a->buffer->first_step != number) continue;
      size_t end = place_buffer(a->buffer, live, &live_count);
      if (end > *workspace) *workspace = end;
    }
  }
  free((void *)live);
  return TN_OK;
}

tn_status build_steps(builder *b, size_t *workspace) {
  const tn_network *network = b->network;
  b->values = own_zeroed(b, network->value_count, sizeof *b->values);
  if (!b->values) return failure(b);
  choose_forms(b);
  for (size_t i = 0; i < network->input_count + network->output_count; i++) {
    bool is_input = i < network->input_count;
    size_t at = is_input ? i : i - network->input_count, value = is_input ? at : network->outputs[at];
    b->values[value].buffer =
        new_buffer(b, is_input ? IN_INPUT : IN_OUTPUT, at, network->values[value].count * sizeof(float));
    if (!b->values[value].buffer) return failure(b);
  }
  for (size_t i = 0; i < network->layer_count; i++) {
    tn_status status = add_layer(b, network->layers[i]);
    if (status != TN_OK)
      return tn_fail(b->s, status, "node '%s': %s", network->layers[i]->name, tn_error_message(b->s));
  }
  return plan_workspace(b, workspace);
}
