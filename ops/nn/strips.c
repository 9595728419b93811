/* _FusedStrips: fused products in a row, run for a strip of output rows at a time. What lies between them never exists
 * whole, and so stays in the second cache. */
#include "executor/graph/rewrite.h"
#include "ops/nn/fused.h"
#include "ops/nn/gemm.h"
#include "ops/nn/ops.h"

enum {
  MOST_LAYERS = 6,
  LAYER_INPUTS = 3, /* all but the first of a _FusedProduct's */
  LEAST_ROWS = 8,
  TALLEST_WINDOW = 7,       /* each thread makes anew the rows that its first window reaches back to */
  FAR_FLOATS = 128 * 1024,  /* of a value that is worth cutting */
  STRIP_FLOATS = 96 * 1024, /* of all that lies between the layers for one strip */
  MOST_WEIGHTS = 96 * 1024  /* of all layers, which each strip reads again */
};

/* The attr `layers` holds the numbers of these, before they are planned. */
typedef struct layer {
  tn_fused fused;
  tn_window_axis y;
  size_t input_row, output_row; /* in floats */
  size_t start;                 /* of its input rows in a thread's scratch memory */
} layer;

typedef struct strips {
  layer layers[MOST_LAYERS];
  size_t count, threads;
  size_t rows, per_image, images; /* `rows` are those of one strip of the output */
  size_t input_floats, thread_floats;
} strips;

/* The rows of a layer's input that a thread has, numbered through all the images. */
typedef struct held {
  int64_t first, end;
} held;

/* A thread's scratch memory. The inputs of the layers come first among the floats, and then room for the products. */
typedef struct workspace {
  _Alignas(TN_ALIGNMENT) held inputs[MOST_LAYERS];
  _Alignas(TN_ALIGNMENT) float floats[];
} workspace;

typedef struct job {
  const tn_call *call;
  char *workspaces;
} job;

static size_t workspace_bytes(const strips *all) { return sizeof(workspace) + all->thread_floats * sizeof(float); }

static void make_rows(const tn_call *call, workspace *work, size_t index, held rows, float *output);

/* Neighbouring strips share the rows that their windows overlap in. */
static const float *hold_input(const tn_call *call, workspace *work, size_t index, held needed) {
  const layer *at = &((const strips *)call->params)->layers[index];
  if (!index) return (const float *)call->inputs[0]->data + (size_t)needed.first * at->input_row;
  float *input = work->floats + at->start;
  held *has = &work->inputs[index];
  held missing = needed;
  if (has->first <= needed.first && needed.first < has->end) missing.first = TN_MIN(has->end, needed.end);
  size_t kept = (size_t)(missing.first - needed.first) * at->input_row;
  if (kept) memmove(input, input + (size_t)(needed.first - has->first) * at->input_row, kept * sizeof *input);
  if (missing.first < missing.end) make_rows(call, work, index - 1, missing, input + kept);
  *has = needed;
  return input;
}

/* The rows lie in one image. */
static void make_rows(const tn_call *call, workspace *work, size_t index, held rows, float *output) {
  const strips *all = call->params;
  const layer *at = &all->layers[index];
  tn_window_axis y = at->y;
  int64_t image_top = rows.first / y.output * y.input, top = rows.first % y.output * y.stride - y.before;
  y.output = rows.end - rows.first;
  y.before = TN_MAX(-top, 0);
  y.input = TN_MIN(top + tn_window_span(&y, y.output), y.input) - (top + y.before);
  held needed = {image_top + top + y.before, image_top + top + y.before + y.input};
  tn_product_data data = tn_fused_data(&at->fused, call->inputs + index * LAYER_INPUTS, output);
  data.input = hold_input(call, work, index, needed);
  if (data.epilogue.residual) data.epilogue.residual += (size_t)rows.first * at->output_row;
  tn_product strip = tn_product_strip(&at->fused.product, y, at->output_row / at->fused.product.outputs);
  tn_product_run(call, &strip, &data, work->floats + all->input_floats);
}

static void run_some_strips(size_t begin, size_t end, size_t thread, void *user) {
  const job *work = user;
  const strips *all = work->call->params;
  const layer *last = &all->layers[all->count - 1];
  size_t height = (size_t)last->y.output;
  for (size_t strip = begin; strip < end; strip++) {
    size_t top = strip % all->per_image * all->rows, first = strip / all->per_image * height + top;
    make_rows(work->call, (workspace *)(work->workspaces + thread * workspace_bytes(all)), all->count - 1,
              (held){(int64_t)first, (int64_t)(first + TN_MIN(all->rows, height - top))},
              (float *)work->call->outputs[0]->data + first * last->output_row);
  }
}

static tn_status run_strips(tn_call *call) {
  const strips *all = call->params;
  job work = {call, tn_call_memory(call, all->threads, workspace_bytes(all))};
  if (!work.workspaces) return tn_call_status(call);
  for (size_t i = 0; i < all->threads; i++) memset(work.workspaces + i * workspace_bytes(all), 0, sizeof(workspace));
  size_t count = all->images * all->per_image;
  tn_call_parallel(call, count, all->threads > 1 ? 1 : count, run_some_strips, &work);
  return TN_OK;
}

/* Gives each layer's input its place for strips of so many rows, and returns the floats that they all take. */
static size_t place_inputs(strips *all, int64_t rows) {
  size_t floats = 0;
  for (layer *at = &all->layers[all->count - 1]; at > all->layers; at--) {
    rows = TN_MIN(tn_window_span(&at->y, rows), at->y.input);
    at->start = floats;
    floats += tn_round_up((size_t)rows * at->input_row, TN_ALIGNMENT / sizeof(float));
  }
  return floats;
}

/* So that no layer spends more than a third of its reading on rows that the strip before has read. */
static size_t fewest_rows(const strips *all) {
  size_t rows = 1;
  for (const layer *at = all->layers; at < all->layers + all->count; at++) {
    int64_t overlap = TN_MAX(tn_window_span(&at->y, 1) - at->y.stride, 0);
    rows = tn_nn_divide_up(TN_MAX(rows, 2 * (size_t)overlap), (size_t)at->y.stride);
  }
  return rows;
}

static void cut_strips(strips *all) {
  const layer *last = &all->layers[all->count - 1];
  size_t height = (size_t)last->y.output, rows = fewest_rows(all);
  size_t step = last->output_row == last->fused.product.outputs ? TN_ROW_MULTIPLE : 1; /* a row may be one pixel */
  while (rows < height && place_inputs(all, (int64_t)(rows + step)) <= STRIP_FLOATS) rows += step;
  size_t count = tn_nn_divide_up(height, rows);
  if (all->images % all->threads) count = tn_nn_divide_up(count, all->threads) * all->threads;
  all->rows = tn_nn_divide_up(tn_nn_divide_up(height, count), step) * step;
  all->per_image = tn_nn_divide_up(height, all->rows);
  all->input_floats = place_inputs(all, (int64_t)all->rows);
}

static tn_status check_strips(tn_call *call) {
  strips *all = tn_call_params(call, sizeof *all);
  if (!all) return tn_call_status(call);
  all->count = call->input_count / LAYER_INPUTS;
  memcpy(all->layers, tn_call_attr(call, "layers")->as.integers, all->count * sizeof(layer));
  all->images = call->inputs[0]->count / all->layers[0].input_row / (size_t)all->layers[0].y.input;
  all->threads = (size_t)call->scope->context->options.threads;
  for (layer *at = all->layers; at < all->layers + all->count; at++) {
    TN_TRY(tn_fused_plan(call, &at->fused, 1));
    if (at->fused.product.method == TN_PRODUCT_GEMM && tn_gemm_uses_threads(TN_FLOAT32)) all->threads = 1;
  }
  cut_strips(all);
  return tn_call_set_shape(call, 0, tn_call_attr(call, "output_shape")->as.shape);
}

static tn_status pack_filters(tn_call *call) {
  strips *all = call->params;
  for (size_t i = 0; i < all->count; i++) {
    tn_product *product = &all->layers[i].fused.product;
    TN_TRY(tn_product_prepare_alone(call, product, i * LAYER_INPUTS + TN_FUSED_FILTER));
    size_t floats = all->input_floats + tn_product_scratch_bytes(product) / sizeof(float);
    all->thread_floats = TN_MAX(all->thread_floats, floats);
  }
  return TN_OK;
}

tn_status tn_register_strips_op(tn_scope *s) {
  static const tn_op_def row = TN_OP_ROW(TN_OP_BORROWS, "_FusedStrips", "inputs: N * float32", "output: float32",
                                         "N: int, layers: list(int), output_shape: shape, multiply_adds: float",
                                         check_strips, run_strips, .prepare = pack_filters);
  return tn_op_register_all(s, &row, 1);
}

/* The pass */

/* Products in a row, the last first. */
typedef struct stack {
  layer layers[MOST_LAYERS];
  tn_node *nodes[MOST_LAYERS];
  size_t count, weights;
} stack;

/* Each window must reach the image, and be planned with its axes as they are. */
static bool can_be_cut(const tn_product *product) {
  const tn_window *window = &product->window;
  int64_t span = tn_window_span(&window->y, 1);
  return window->x.output > 1 && window->y.output >= LEAST_ROWS && span <= TALLEST_WINDOW &&
         TN_MAX(window->y.before, window->y.after) < span && !tn_product_may_have_squares(product);
}

static void set_rows(layer *of, tn_window_axis y, int64_t input_width, int64_t output_width) {
  of->y = y;
  of->input_row = (size_t)(input_width * of->fused.product.window.channels);
  of->output_row = (size_t)output_width * of->fused.product.outputs;
}

/* The rows of a matrix product are single pixels, unless it lies between images. */
static bool read_layer(tn_scope *s, const tn_graph *graph, const tn_node *node, layer *read) {
  if (!tn_node_is(node, "_FusedProduct") || !tn_node_is_free(node) ||
      !tn_node_input(graph, node, TN_FUSED_FILTER)->data ||
      tn_fused_read(&(tn_call){.use = &node->use, .scope = s}, &read->fused))
    return false;
  const tn_window *window = &read->fused.product.window;
  if (can_be_cut(&read->fused.product)) {
    set_rows(read, window->y, window->x.input, window->x.output);
    return true;
  }
  set_rows(read, tn_window_axis_plain(window->batch * window->y.output * window->x.output), 1, 1);
  return tn_product_is_matrix(&read->fused.product) && read->y.output >= LEAST_ROWS;
}

static bool push_layer(tn_scope *s, const tn_graph *graph, tn_node *node, stack *found) {
  layer *added = &found->layers[found->count];
  if (!read_layer(s, graph, node, added)) return false;
  size_t weights = found->weights + tn_node_input(graph, node, TN_FUSED_FILTER)->count;
  if (weights > MOST_WEIGHTS) return false;
  if (found->count && (added->output_row != added[-1].input_row || added->y.output != added[-1].y.input)) return false;
  found->weights = weights;
  found->nodes[found->count++] = node;
  return true;
}

static tn_status replace(tn_scope *s, tn_graph *graph, uint32_t index, const stack *found) {
  tn_edge inputs[1 + MOST_LAYERS * LAYER_INPUTS] = {found->nodes[found->count - 1]->inputs[TN_FUSED_INPUT]};
  int64_t layers[MOST_LAYERS * sizeof(layer) / sizeof(int64_t)];
  double multiply_adds = 0;
  for (size_t i = 0; i < found->count; i++) {
    size_t from = found->count - 1 - i;
    tn_node *node = found->nodes[from];
    memcpy(inputs + 1 + i * LAYER_INPUTS, node->inputs + 1, LAYER_INPUTS * sizeof *inputs);
    memcpy((char *)layers + i * sizeof(layer), &found->layers[from], sizeof(layer));
    multiply_adds += (double)node->outputs[0]->count * (double)tn_node_input(graph, node, TN_FUSED_FILTER)->count /
                     (double)found->layers[from].fused.product.outputs;
    node->is_dead = from > 0;
  }
  tn_attrs attrs = TN_ATTRS(
      tn_attr_ints("layers", (tn_shape){(int)(found->count * sizeof(layer) / sizeof(int64_t)), layers}),
      tn_attr_shape("output_shape", found->nodes[0]->outputs[0]->shape), tn_attr_float("multiply_adds", multiply_adds));
  tn_node_def def = {.use = {.op = tn_registry_literal(s, "_FusedStrips"), .attrs = attrs},
                     .inputs = inputs,
                     .input_count = 1 + found->count * LAYER_INPUTS};
  return tn_rewrite_node(s, graph, index, &def);
}

static bool reads_far(const tn_graph *graph, const tn_node *node) {
  return tn_node_is(node, "_FusedProduct") && tn_node_input(graph, node, TN_FUSED_INPUT)->count >= FAR_FLOATS;
}

static tn_status fuse_from(tn_scope *s, tn_graph *graph, uint32_t index, const uint32_t *readers) {
  stack found;
  memset(&found, 0, sizeof found); /* with its padding, which becomes part of an attr */
  for (tn_node *node = graph->nodes.items[index]; push_layer(s, graph, node, &found) && found.count < MOST_LAYERS;) {
    uint32_t maker = node->inputs[TN_FUSED_INPUT].node;
    if (readers[maker] != 1 || !reads_far(graph, node)) break;
    node = graph->nodes.items[maker];
  }
  return found.count > 1 ? replace(s, graph, index, &found) : TN_OK;
}

tn_status tn_fuse_strips(tn_scope *s, tn_graph *graph) {
  uint32_t *readers = NULL;
  tn_status status = TN_OK;
  for (uint32_t index = (uint32_t)graph->nodes.count; !status && index--;) {
    if (graph->nodes.items[index]->is_dead || !reads_far(graph, graph->nodes.items[index])) continue;
    if (!readers) readers = tn_rewrite_count_readers(s, graph);
    status = readers ? fuse_from(s, graph, index, readers) : tn_failure(s);
  }
  tn_free(s->context, readers);
  return status;
}
