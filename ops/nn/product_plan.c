/* Chooses how a product runs: the method, the tasks and the memory that they need. */
#include "ops/nn/gemm.h"
#include "ops/nn/ops.h"
#include "ops/nn/product.h"
#include <math.h>

enum {
  BAND_FLOATS = 16 * 1024,    /* of input for one task, to stay in the second cache with its output */
  PATCH_ELEMENTS = 64 * 1024, /* gathered for one call of gemm */
  SLICE_FLOATS = 32 * 1024,   /* of a panel, to stay in the second cache beside the next and the inputs */
  SQUARE_CHANNEL_PAIRS = 256 * 256,
  TASKS_PER_THREAD = 4,
  THREAD_STEPS = 32 * 1024 /* vector operations that repay waking a thread */
};

tn_product tn_product_of_matrices(tn_dtype dtype, size_t rows, size_t depth, size_t columns, bool is_transposed) {
  tn_window window = {
      .batch = 1, .channels = (int64_t)depth, .y = tn_window_axis_plain(1), .x = tn_window_axis_plain((int64_t)rows)};
  return (tn_product){
      .dtype = dtype, .window = window, .groups = 1, .outputs = columns, .is_transposed = is_transposed};
}

static size_t group_vectors(const tn_product *product) {
  return tn_nn_divide_up(product->group_outputs, product->kernels->lanes);
}

static tn_runs runs_of(const tn_product *product) {
  const tn_window *window = &product->window;
  size_t rows = (size_t)window->y.taps, taps = (size_t)window->x.taps, channels = (size_t)window->channels;
  if (product->groups == 1 && window->x.dilation == 1) return (tn_runs){rows, 1, taps * channels};
  return (tn_runs){rows, taps, channels / product->groups};
}

static size_t count_panels(const tn_product *product, size_t vectors) {
  size_t best = product->kernels->panel_vectors;
  return best == 2 ? TN_MAX(vectors / 2, 1) : tn_nn_divide_up(vectors, best);
}

/* A long panel would leave the cache between one tile of pixels and the next. */
static void plan_slices(tn_product *product) {
  size_t most = SLICE_FLOATS / product->block_width, length = product->runs.length;
  if (product->method == TN_PRODUCT_PANELS && product->depth > most && length >= most / 4)
    product->slice_length = tn_nn_divide_up(length, tn_nn_divide_up(length, most));
}

/* Panels share the vectors evenly, since a narrow one is slow. */
static void plan_blocks(tn_product *product) {
  size_t lanes = product->kernels->lanes;
  size_t terms = product->method == TN_PRODUCT_QUADS ? TN_QUAD : 1;
  if (product->method == TN_PRODUCT_DOTS) terms = lanes;
  product->vector_channels = lanes / terms;
  product->padded_run = tn_round_up(product->runs.length, terms);
  if (product->method == TN_PRODUCT_DOTS) {
    product->blocks = tn_nn_divide_up(product->group_outputs, TN_DOT_CHANNELS);
    product->block_width = TN_DOT_CHANNELS;
    return;
  }
  size_t vectors = tn_nn_divide_up(product->group_outputs, product->vector_channels);
  product->blocks = count_panels(product, vectors);
  product->block_width = vectors / product->blocks * product->vector_channels;
  product->wider_blocks = vectors % product->blocks;
  plan_slices(product);
}

static bool is_whole(const tn_window_axis *axis) {
  return axis->output == 1 && axis->taps == axis->input && axis->dilation == 1 && !axis->before;
}

/* Restates the window with the fewest axes that move, so that runs and boxes are long. */
static void simplify_window(tn_product *product) {
  tn_window *window = &product->window;
  if (window->y.taps == 1) window->y.dilation = 1;
  if (window->x.taps == 1) window->x.dilation = 1;
  if (product->groups == 1 && is_whole(&window->x)) {
    window->channels *= window->x.input;
    window->x = window->y;
    window->y = tn_window_axis_plain(1);
    if (is_whole(&window->x)) {
      window->channels *= window->x.input;
      window->x = window->y;
    }
  }
  if (tn_window_is_plain(window)) {
    window->x = tn_window_axis_plain((int64_t)product->pixels);
    window->y = tn_window_axis_plain(1);
    window->batch = 1;
  }
}

/* Costs are those of one pixel of one group, in the time of one vector multiply-add. */

/* Of one step over a row of `vectors`. With one alone, the loads take longer than the arithmetic. */
static double step_cost(const tn_product *product, size_t vectors) {
  if (vectors > 1) return (double)vectors;
  return product->kernels->lanes == 16 ? 1.75 : 1.2;
}

/* Of all the steps of `terms` each. A partial step takes longer than a whole one. */
static double steps_of(const tn_product *product, size_t terms) {
  tn_runs runs = product->runs;
  return (double)(runs.rows * runs.columns) *
         ((double)tn_nn_divide_up(runs.length, terms) + (runs.length % terms ? .6 : .1));
}

static double panel_cost(const tn_product *product) {
  return (double)product->depth * step_cost(product, group_vectors(product));
}

static double quads_cost(const tn_product *product) {
  size_t lanes = product->kernels->lanes, vectors = tn_nn_divide_up(product->group_outputs, lanes / TN_QUAD);
  /* Wider ones gain little, and take long to pack. */
  if (!product->kernels->quads || product->group_outputs > 3 * lanes) return INFINITY;
  return steps_of(product, TN_QUAD) * step_cost(product, vectors) +
         2 * (double)(vectors + count_panels(product, vectors));
}

static double dots_cost(const tn_product *product) {
  size_t outputs = product->group_outputs, channels = outputs <= 2 ? outputs : tn_round_up(outputs, TN_DOT_CHANNELS);
  /* A vector that straddles two cache lines loads at half the speed. */
  bool straddles = (size_t)product->window.channels % product->kernels->lanes != 0;
  double step = TN_MAX(1.1 * (double)channels, step_cost(product, 1)) +
                (straddles ? 1.2 * (double)tn_nn_divide_up(outputs, TN_DOT_CHANNELS) : 0);
  return steps_of(product, product->kernels->lanes) * step + 5 * (double)channels;
}

static bool suits_squares(const tn_window_axis *axis) {
  return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
}

bool tn_product_may_have_squares(const tn_product *product) {
  return product->groups == 1 && suits_squares(&product->window.y) && suits_squares(&product->window.x);
}

/* The transformed weights are larger than the plain ones, and are fetched again for each chunk. */
static double squares_cost(const tn_product *product, size_t side) {
  const tn_window *window = &product->window;
  size_t inputs = (size_t)window->channels, points = tn_square_points(side);
  if (!tn_product_may_have_squares(product) || product->pixels < side * side * TN_SQUARE_CHUNK ||
      inputs * product->outputs > SQUARE_CHANNEL_PAIRS)
    return INFINITY;
  size_t squares = (size_t)window->batch * tn_nn_divide_up((size_t)window->y.output, side) *
                   tn_nn_divide_up((size_t)window->x.output, side);
  double transforms = 5 * (double)(tn_nn_divide_up(inputs, product->kernels->lanes) + group_vectors(product));
  return (1.2 * panel_cost(product) / 9 + transforms) * (double)(points * squares) / (double)product->pixels;
}

/* Large squares have four times the weights, which only large images are worth. */
static size_t choose_side(const tn_product *product) {
  double inputs = (double)product->window.channels, outputs = (double)product->outputs;
  bool is_worth = inputs >= 16 && 18 * inputs * outputs <= (double)product->pixels * (inputs + outputs);
  return product->allows_large_squares && is_worth && squares_cost(product, 4) < squares_cost(product, 2) ? 4 : 2;
}

/* Whether a padded copy of an image would dwarf both it and its patches, as with a vast dilation. */
static bool is_mostly_padding(const tn_window *window) {
  const tn_window_axis *y = &window->y, *x = &window->x;
  double padded = (double)tn_window_span(y, y->output) * (double)tn_window_span(x, x->output);
  double patches = (double)y->output * (double)x->output * (double)y->taps * (double)x->taps;
  return padded > 4 * ((double)y->input * (double)x->input + patches);
}

static tn_product_method choose_depthwise_method(const tn_product *product) {
  const tn_window_axis *y = &product->window.y, *x = &product->window.x;
  if (product->outputs != product->groups || x->dilation > 1 || x->stride > 2) return TN_PRODUCT_DEPTHWISE_ANY;
  if (y->taps == 3 && x->taps == 3 && product->outputs >= product->kernels->lanes) return TN_PRODUCT_DEPTHWISE_3X3;
  bool is_wide = (x->taps == 5 || x->taps == 7) && y->taps >= 3 && y->taps <= 7 && y->dilation == 1 && y->stride <= 2;
  return is_wide && x->output >= 4 ? TN_PRODUCT_DEPTHWISE_WIDE : TN_PRODUCT_DEPTHWISE_ANY;
}

static tn_product_method choose_method(const tn_product *product) {
  const tn_window *window = &product->window;
  if (product->dtype != TN_FLOAT32 || is_mostly_padding(window)) return TN_PRODUCT_GEMM;
  if (product->groups > 1 && product->groups == (size_t)window->channels) return choose_depthwise_method(product);
  if (tn_product_is_matrix(product)) {
    if (product->pixels <= TN_FEW_ROWS)
      return product->is_transposed || product->outputs == 1 ? TN_PRODUCT_DOTS : TN_PRODUCT_ROWS;
    /* OpenBLAS may have wider vectors than the portable ones. */
    bool is_large = product->pixels >= 32 && product->outputs >= 32 && product->depth >= 32;
    if (is_large && product->kernels == &tn_nn_kernels_portable && tn_gemm_is_fast()) return TN_PRODUCT_GEMM;
  }
  double panels = panel_cost(product), quads = quads_cost(product), dots = dots_cost(product);
  double least = TN_MIN(panels, TN_MIN(quads, dots));
  if (squares_cost(product, product->side) < least) return TN_PRODUCT_SQUARES;
  if (least == panels) return TN_PRODUCT_PANELS;
  return least == quads ? TN_PRODUCT_QUADS : TN_PRODUCT_DOTS;
}

static bool has_blocks(const tn_product *product) {
  return product->method == TN_PRODUCT_PANELS || product->method == TN_PRODUCT_QUADS ||
         product->method == TN_PRODUCT_DOTS;
}

/* The largest box of at most about `pixels` outputs, evened out so that the last is no sliver. */
static tn_box box_of(const tn_window *window, size_t pixels) {
  size_t batch = (size_t)window->batch, height = (size_t)window->y.output, width = (size_t)window->x.output;
  if (pixels < width) {
    size_t columns = tn_nn_divide_up(width, tn_nn_divide_up(width, pixels));
    return (tn_box){1, 1, TN_MIN(width, tn_nn_divide_up(columns, TN_ROW_MULTIPLE) * TN_ROW_MULTIPLE)};
  }
  if (pixels < height * width)
    return (tn_box){1, tn_nn_divide_up(height, tn_nn_divide_up(height, pixels / width)), width};
  return (tn_box){TN_MIN(batch, pixels / (height * width)), height, width};
}

/* The outputs of a task whose padded copy is not mostly the margin that it shares with its neighbours. */
static size_t pixels_past_margin(const tn_window *window) {
  const tn_window_axis *y = &window->y, *x = &window->x;
  size_t rows = (size_t)TN_MIN(y->output, (y->taps - 1) * y->dilation / y->stride);
  return rows ? rows * (size_t)x->output : (size_t)TN_MIN(x->output, (x->taps - 1) * x->dilation / x->stride);
}

static bool needs_band(const tn_product *product) {
  bool is_padded = tn_window_axis_is_padded(&product->window.y) || tn_window_axis_is_padded(&product->window.x);
  if (product->method == TN_PRODUCT_DEPTHWISE_ANY) return is_padded || product->outputs != product->groups;
  return is_padded && has_blocks(product);
}

/* Whether threads had better share out the weights, of which each then fetches its part once, than the pixels. */
static bool splits_channels(const tn_product *product) {
  size_t blocks = product->groups * product->blocks;
  bool is_fair = blocks % product->threads == 0 || blocks >= TASKS_PER_THREAD * product->threads;
  return has_blocks(product) && tn_product_has_far_weights(product) && product->outputs > product->pixels && is_fair;
}

static size_t count_tasks(const tn_product *product) {
  if (splits_channels(product)) return 1;
  /* Each call of gemm packs all the weights again, each chunk of squares fetches them, and each patch has a margin. */
  size_t tasks = product->threads * TASKS_PER_THREAD;
  bool has_few_squares = product->method == TN_PRODUCT_SQUARES &&
                         product->pixels < tasks * product->side * product->side * TN_SQUARE_CHUNK;
  bool is_costly =
      product->method == TN_PRODUCT_GEMM || has_few_squares || product->method == TN_PRODUCT_DEPTHWISE_WIDE;
  return is_costly ? product->threads : tasks;
}

static size_t task_pixels(const tn_product *product) {
  const tn_window *window = &product->window;
  size_t pixels = product->pixels;
  if (product->method == TN_PRODUCT_GEMM && !tn_product_is_matrix(product)) {
    pixels = TN_MAX(PATCH_ELEMENTS / product->depth, 1);
  } else if (needs_band(product)) {
    size_t channels = product->method == TN_PRODUCT_DEPTHWISE_ANY ? product->outputs : (size_t)window->channels;
    pixels = BAND_FLOATS / channels / (size_t)window->y.stride / (size_t)window->x.stride;
    pixels = TN_MAX(TN_MAX(pixels, 8 * TN_ROW_MULTIPLE), pixels_past_margin(window));
  }
  if (product->threads > 1)
    pixels = TN_MIN(pixels, TN_MAX(tn_nn_divide_up(product->pixels, count_tasks(product)), TN_ROW_MULTIPLE));
  bool takes_rows = product->method == TN_PRODUCT_DEPTHWISE_3X3 || product->method == TN_PRODUCT_DEPTHWISE_WIDE ||
                    product->method == TN_PRODUCT_SQUARES;
  return takes_rows ? tn_nn_divide_up(pixels, (size_t)window->x.output) * (size_t)window->x.output : pixels;
}

static size_t useful_threads(const tn_product *product, size_t threads) {
  if (threads == 1 || (product->method == TN_PRODUCT_GEMM && tn_gemm_uses_threads(product->dtype))) return 1;
  double rows = (double)product->pixels + 6; /* fetching a weight takes as long as using it so often */
  double steps = rows * (double)product->depth * (double)product->outputs / (double)product->kernels->lanes;
  if (product->groups == (size_t)product->window.channels) steps *= 3; /* each has a load of its own */
  return steps >= (double)threads * THREAD_STEPS ? threads : TN_MAX((size_t)(steps / THREAD_STEPS), 1);
}

static size_t count_boxes(const tn_window *window, tn_box box) {
  return tn_nn_divide_up((size_t)window->batch, box.images) * tn_nn_divide_up((size_t)window->y.output, box.rows) *
         tn_nn_divide_up((size_t)window->x.output, box.columns);
}

static void plan_tasks(tn_product *product) {
  const tn_window *window = &product->window;
  tn_product_method method = product->method;
  tn_box *box = &product->box;
  *box = box_of(window, task_pixels(product));
  if (method == TN_PRODUCT_SQUARES && box->rows < (size_t)window->y.output)
    box->rows = tn_round_up(box->rows, product->side);
  product->box_count = count_boxes(window, *box);
  product->parts = 1;
  if (product->threads == 1) return;
  if (method == TN_PRODUCT_ROWS)
    product->parts = TN_MIN(product->threads, group_vectors(product));
  else if (splits_channels(product) || (has_blocks(product) && product->box_count < 2 * product->threads))
    product->parts = TN_MIN(product->threads, product->groups * product->blocks);
}

static bool plan_scratch(tn_product *product) {
  const tn_window *window = &product->window;
  tn_box box = product->box;
  size_t *size = &product->scratch_size;
  if (product->method == TN_PRODUCT_GEMM && !tn_product_is_matrix(product))
    return tn_size_multiply(box.images * box.rows * box.columns, product->depth, size);
  if (product->method == TN_PRODUCT_SQUARES)
    *size = tn_square_points(product->side) * (tn_product_point_step(product, (size_t)window->channels) +
                                               tn_product_point_step(product, product->outputs));
  if (!needs_band(product)) return true;
  size_t channels = product->method == TN_PRODUCT_DEPTHWISE_ANY ? product->outputs : (size_t)window->channels;
  product->band_rows = (size_t)tn_window_span(&window->y, (int64_t)box.rows);
  product->band_columns = (size_t)tn_window_span(&window->x, (int64_t)box.columns);
  return tn_size_multiply(product->band_rows, product->band_columns, size) &&
         tn_size_multiply(*size, box.images, size) && tn_size_multiply(*size, channels, size);
}

tn_product tn_product_strip(const tn_product *whole, tn_window_axis y, size_t width) {
  tn_product strip = *whole;
  tn_window *window = &strip.window;
  strip.pixels = (size_t)y.output * width;
  window->batch = 1;
  if (tn_window_is_plain(window))
    window->x = tn_window_axis_plain((int64_t)strip.pixels);
  else
    window->y = y;
  strip.box = (tn_box){1, TN_MIN(whole->box.rows, (size_t)window->y.output),
                       TN_MIN(whole->box.columns, (size_t)window->x.output)};
  strip.box_count = count_boxes(window, strip.box);
  if (whole->band_rows) strip.band_rows = (size_t)tn_window_span(&window->y, (int64_t)strip.box.rows);
  return strip;
}

static bool lies_as_packed(const tn_product *product) {
  if (product->method == TN_PRODUCT_DOTS)
    return tn_product_is_matrix(product) && (product->is_transposed || product->outputs == 1);
  return product->method == TN_PRODUCT_PANELS && !product->is_transposed && product->groups == 1 &&
         product->blocks == 1 && product->outputs % product->kernels->lanes == 0;
}

static bool plan_packing(tn_product *product) {
  size_t channels = product->groups * tn_round_up(product->group_outputs, product->vector_channels);
  size_t terms = product->runs.rows * product->runs.columns * product->padded_run;
  if (product->method == TN_PRODUCT_SQUARES)
    terms = tn_square_points(product->side) * (size_t)product->window.channels;
  else if (!has_blocks(product) || lies_as_packed(product))
    return true;
  return tn_size_multiply(channels, terms, &product->packed_size);
}

tn_status tn_product_plan(tn_call *call, tn_product *product, size_t threads) {
  const tn_window *window = &product->window;
  size_t rows = 0, taps = 0;
  product->kernels = tn_nn_kernels_of(call);
  product->threads = 1;
  bool fits = tn_size_multiply(window->batch, window->y.output, &rows) &&
              tn_size_multiply(rows, window->x.output, &product->pixels) &&
              tn_size_multiply(window->y.taps, window->x.taps, &taps) &&
              tn_size_multiply(taps, (size_t)window->channels / product->groups, &product->depth);
  if (fits && (!product->pixels || !product->outputs || !product->depth)) {
    product->method = TN_PRODUCT_EMPTY;
    return TN_OK;
  }
  if (fits && TN_MAX(product->pixels, TN_MAX(product->depth, product->outputs)) <= TN_GEMM_MAX_SIZE) {
    simplify_window(product);
    product->group_outputs = product->outputs / product->groups;
    product->runs = runs_of(product);
    product->side = choose_side(product);
    product->method = choose_method(product);
    TN_TRY(tn_gemm_require(call, product->dtype));
    plan_blocks(product);
    product->threads = useful_threads(product, threads);
    /* Far below overflow, so that the sizes can be rounded and added up freely. */
    const size_t limit = SIZE_MAX / 256 / (size_t)call->scope->context->options.threads;
    plan_tasks(product);
    if (plan_scratch(product) && plan_packing(product) && TN_MAX(product->scratch_size, product->packed_size) < limit) {
      if (product->threads > 1) product->threads = threads; /* any of them may take a task */
      return TN_OK;
    }
  }
  return tn_call_fail(call, TN_LIMIT_EXCEEDED,
                      "the product is too large: its rows, its columns and the terms of a sum are each limited to %d",
                      TN_GEMM_MAX_SIZE);
}
