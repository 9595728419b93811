/* Runs a planned product: finds each task's box, pads its input, and hands blocks of it to the kernels. */
#include "ops/nn/gemm.h"
#include "ops/nn/ops.h"
#include "ops/nn/product.h"

/* Pixels go through all the panels in chunks: short ones, whose inputs stay near, unless the weights lie far. */
enum { SHORT_CHUNK = 4 * TN_ROW_MULTIPLE, LONG_CHUNK = 16 * TN_ROW_MULTIPLE };

typedef struct job {
  const tn_product *product;
  const tn_product_data *data;
  const float *packed; /* or NULL */
  char *bands;
} job;

typedef struct task {
  size_t image, y, x; /* of its first output */
  tn_box box;
  size_t part;
  tn_block block; /* all of its pixels and channels */
} task;

/* Where a task's inputs lie, from the first tap of its first output on. */
typedef struct source {
  const float *start;
  size_t image_step, row_step, pixel_step;
} source;

static size_t thread_bytes(const tn_product *product) {
  return tn_round_up(product->scratch_size * tn_dtype_sizes[product->dtype], TN_ALIGNMENT);
}

static size_t packing_bytes(const tn_product *product) {
  return product->packed ? 0 : tn_round_up(product->packed_size * sizeof(float), TN_ALIGNMENT);
}

size_t tn_product_scratch_bytes(const tn_product *product) {
  return packing_bytes(product) + product->threads * thread_bytes(product);
}

static task task_at(const job *work, size_t index) {
  const tn_product *product = work->product;
  const tn_window *window = &product->window;
  size_t height = (size_t)window->y.output, width = (size_t)window->x.output;
  task found = {.box = product->box};
  if (index) {
    size_t across = tn_nn_divide_up(width, found.box.columns), down = tn_nn_divide_up(height, found.box.rows);
    found.part = index / product->box_count;
    index %= product->box_count;
    found.x = index % across * found.box.columns;
    found.y = index / across % down * found.box.rows;
    found.image = index / across / down * found.box.images;
    found.box.images = TN_MIN(found.box.images, (size_t)window->batch - found.image);
    found.box.rows = TN_MIN(found.box.rows, height - found.y);
    found.box.columns = TN_MIN(found.box.columns, width - found.x);
  }
  found.block = (tn_block){.output = work->data->output,
                           .stride = product->outputs,
                           .first_pixel = (found.image * height + found.y) * width + found.x,
                           .pixels = found.box.images * found.box.rows * found.box.columns,
                           .channels = product->outputs,
                           .epilogue = &work->data->epilogue};
  return found;
}

static void copy_repeating(float *to, const float *from, size_t count, size_t times) {
  if (times == 1)
    memcpy(to, from, count * sizeof *to);
  else
    for (size_t i = 0; i < count; i++)
      for (size_t copy = 0; copy < times; copy++) to[i * times + copy] = from[i];
}

/* A depthwise convolution gets a copy of an input channel for each output channel that reads it. */
static source fill_band(const job *work, const task *at, float *band) {
  const tn_product *product = work->product;
  const tn_window_axis *y = &product->window.y, *x = &product->window.x;
  size_t channels = (size_t)product->window.channels;
  size_t times = product->method == TN_PRODUCT_DEPTHWISE_ANY ? product->outputs / channels : 1, step = channels * times;
  source filled = {band, product->band_rows * product->band_columns * step, product->band_columns * step, step};
  int64_t top = (int64_t)at->y * y->stride - y->before, rows = tn_window_span(y, (int64_t)at->box.rows);
  int64_t left = (int64_t)at->x * x->stride - x->before, columns = tn_window_span(x, (int64_t)at->box.columns);
  int64_t first = TN_MAX(left, 0), inside = TN_MIN(left + columns, x->input) - first;
  /* The padding from the end of one row's inputs to the start of the next is cleared in one go. */
  float *cleared = band;
  for (size_t image = 0; image < at->box.images && inside > 0; image++)
    for (int64_t row = TN_MAX(top, 0); row < TN_MIN(top + rows, y->input); row++) {
      float *to =
          band + image * filled.image_step + (size_t)(row - top) * filled.row_step + (size_t)(first - left) * step;
      size_t pixel = ((at->image + image) * (size_t)y->input + (size_t)row) * (size_t)x->input + (size_t)first;
      memset(cleared, 0, (size_t)(to - cleared) * sizeof *to);
      copy_repeating(to, (const float *)work->data->input + pixel * channels, (size_t)inside * channels, times);
      cleared = to + (size_t)inside * step;
    }
  memset(cleared, 0, (size_t)(band + at->box.images * filled.image_step - cleared) * sizeof *band);
  return filled;
}

static source find_inputs(const job *work, const task *at) {
  const tn_window *window = &work->product->window;
  source found = {.pixel_step = (size_t)window->channels};
  found.row_step = (size_t)window->x.input * found.pixel_step;
  found.image_step = (size_t)window->y.input * found.row_step;
  found.start = (const float *)work->data->input + at->image * found.image_step +
                at->y * (size_t)window->y.stride * found.row_step + at->x * (size_t)window->x.stride * found.pixel_step;
  return found;
}

/* Points `sums` at one block of one group. */
static void choose_block(const job *work, size_t group, size_t start, size_t end, tn_sums *sums) {
  const tn_product *product = work->product;
  sums->offset = group * sums->run_length;
  sums->block.first_channel = group * product->group_outputs + start;
  sums->block.channels = TN_MIN(end, product->group_outputs) - start;
  sums->weight_run_step = work->packed ? product->padded_run : sums->run_length;
  sums->weight_stride = sums->run_rows * sums->run_columns * sums->weight_run_step;
  sums->weights = work->packed ? work->packed + tn_product_block_offset(product, group, start)
                               : (const float *)work->data->weights + start * product->depth;
}

/* The blocks of one part, counted through all the groups. */
typedef struct share {
  size_t group, block, count;
} share;

static share share_of(const tn_product *product, size_t part) {
  size_t all = product->groups * product->blocks;
  if (product->parts == 1) return (share){0, 0, all};
  size_t first = part * all / product->parts;
  return (share){first / product->blocks, first % product->blocks, (part + 1) * all / product->parts - first};
}

/* Between one slice of terms and the next, the sums wait in the output. */
static void multiply_slices(const tn_product *product, const tn_sums *whole) {
  static const tn_epilogue none;
  tn_sums slice = *whole;
  slice.run_rows = slice.run_columns = 1;
  size_t width = tn_round_up(whole->block.channels, product->kernels->lanes), left = product->depth;
  for (size_t run = 0; left; run++) {
    size_t start = run / whole->run_columns * whole->row_step + run % whole->run_columns * whole->column_step;
    for (size_t first = 0; first < whole->run_length; first += slice.run_length) {
      slice.offset = whole->offset + start + first;
      slice.run_length = TN_MIN(product->slice_length, whole->run_length - first);
      left -= slice.run_length;
      slice.block.epilogue = left ? &none : whole->block.epilogue;
      product->kernels->panel(&slice);
      slice.weights += slice.run_length * width;
      slice.continues = true;
    }
  }
}

static void run_chunk(const job *work, share next, tn_sums *sums) {
  const tn_product *product = work->product;
  const tn_nn_kernels *kernels = product->kernels;
  if (product->method == TN_PRODUCT_DEPTHWISE_ANY) {
    kernels->depthwise(sums);
    return;
  }
  void (*multiply)(const tn_sums *) = product->method == TN_PRODUCT_QUADS ? kernels->quads : kernels->dots;
  if (product->method == TN_PRODUCT_PANELS) multiply = kernels->panel;
  for (; next.count; next.count--) {
    choose_block(work, next.group, tn_product_block_start(product, next.block),
                 tn_product_block_start(product, next.block + 1), sums);
    if (product->slice_length)
      multiply_slices(product, sums);
    else
      multiply(sums);
    if (++next.block != product->blocks) continue;
    next.block = 0;
    next.group++;
  }
}

static void apply_curve(const tn_curve *curve, const tn_block *block) {
  if (!curve->loop) return;
  size_t runs = block->channels == block->stride ? 1 : block->pixels, length = block->pixels / runs * block->channels;
  float *run = block->output + block->first_pixel * block->stride + block->first_channel;
  for (size_t i = 0; i < runs; i++, run += block->stride) curve->loop(length, run, run, &curve->constant, NULL, 0);
}

/* `done` is the chunk's last block. Dots leave the epilogue to this pass, in which vectors are full. */
static void finish_chunk(const job *work, share first, tn_block done) {
  const tn_product *product = work->product;
  size_t end = done.first_channel + done.channels;
  done.first_channel = first.group * product->group_outputs + tn_product_block_start(product, first.block);
  done.channels = end - done.first_channel;
  if (product->method == TN_PRODUCT_DOTS) product->kernels->finish(&done);
  apply_curve(&work->data->curve, &done);
}

static void add_spare_corners(const float **corners, size_t count) {
  for (size_t i = 0; i < TN_SPARE_CORNERS; i++) corners[count + i] = corners[count - 1];
}

static void run_tiles(const job *work, const task *at, float *band) {
  const tn_product *product = work->product;
  const tn_window *window = &product->window;
  source input = band ? fill_band(work, at, band) : find_inputs(work, at);
  tn_runs runs = product->runs;
  share blocks = share_of(product, at->part);
  const float *corners[LONG_CHUNK + TN_SPARE_CORNERS];
  tn_sums sums = {.block = at->block,
                  .corners = corners,
                  .run_rows = runs.rows,
                  .run_columns = runs.columns,
                  .run_length = runs.length,
                  .row_step = (size_t)window->y.dilation * input.row_step,
                  .column_step = (size_t)window->x.dilation * input.pixel_step,
                  .weights = work->data->weights,
                  .has_far_weights = tn_product_has_far_weights(product)};
  size_t chunk = sums.has_far_weights ? LONG_CHUNK : SHORT_CHUNK, count = 0;
  size_t step = (size_t)window->x.stride * input.pixel_step, left = at->block.pixels, columns = at->box.columns;
  for (size_t image = 0; image < at->box.images; image++)
    for (size_t y = 0; y < at->box.rows; y++) {
      const float *row = input.start + image * input.image_step + y * (size_t)window->y.stride * input.row_step;
      for (size_t x = 0; x < columns;) {
        for (size_t end = TN_MIN(columns, x + chunk - count); x < end; x++) corners[count++] = row + x * step;
        if (count < chunk && count < left) continue;
        add_spare_corners(corners, count);
        sums.block.pixels = count;
        run_chunk(work, blocks, &sums);
        finish_chunk(work, blocks, sums.block);
        sums.block.first_pixel += count;
        left -= count;
        count = 0;
      }
    }
}

static void run_gemm(const job *work, const task *at, char *patches) {
  const tn_product *product = work->product;
  const tn_product_data *data = work->data;
  size_t size = tn_dtype_sizes[product->dtype], first = at->block.first_pixel;
  size_t inputs = (size_t)product->window.channels / product->groups, outputs = product->outputs / product->groups;
  tn_gemm gemm = {.dtype = product->dtype,
                  .rows = at->block.pixels,
                  .columns = outputs,
                  .depth = product->depth,
                  .a_stride = product->depth,
                  .b_stride = product->is_transposed ? product->depth : product->outputs,
                  .c_stride = product->outputs,
                  .transpose_b = product->is_transposed};
  const char *input = data->input;
  for (size_t group = 0; group < product->groups; group++) {
    if (product->scratch_size)
      tn_window_gather(&product->window, input + group * inputs * size, size, inputs, first, gemm.rows, patches);
    tn_gemm_run(&gemm, product->scratch_size ? patches : input + first * inputs * size,
                (const char *)data->weights + group * outputs * size,
                (char *)data->output + (first * product->outputs + group * outputs) * size);
  }
  product->kernels->finish(&at->block);
}

/* One product for each point. The chunk's points lie in `scratch`, those of the inputs first. */
static bool run_square_chunk(const job *work, const task *at, const tn_square *items, size_t count, float *scratch) {
  const tn_product *product = work->product;
  const tn_nn_kernels *kernels = product->kernels;
  size_t channels = (size_t)product->window.channels, outputs = product->outputs, blocks = product->blocks;
  tn_squares before = {.items = items,
                       .count = count,
                       .side = product->side,
                       .window = &product->window,
                       .points = scratch,
                       .point_step = tn_product_point_step(product, channels),
                       .square_step = tn_round_up(channels, kernels->lanes)};
  tn_squares after = before;
  after.points += tn_square_points(product->side) * before.point_step;
  after.point_step = tn_product_point_step(product, outputs);
  after.square_step = tn_round_up(outputs, kernels->lanes);
  kernels->spread_squares(&before, work->data->input);
  const float *corners[TN_MOST_SQUARES + TN_SPARE_CORNERS];
  for (size_t i = 0; i < count; i++) corners[i] = before.points + i * before.square_step;
  add_spare_corners(corners, count);
  tn_sums sums = {.block = {.stride = after.square_step, .pixels = count, .epilogue = &(tn_epilogue){0}},
                  .corners = corners,
                  .run_rows = 1,
                  .run_columns = 1,
                  .run_length = channels,
                  .has_far_weights = tn_product_has_far_weights(product)};
  for (size_t point = 0; point < tn_square_points(product->side); point++) {
    sums.offset = point * before.point_step;
    sums.block.output = after.points + point * after.point_step;
    for (size_t block = 0; block < blocks; block++) {
      size_t start = sums.block.first_channel = tn_product_block_start(product, block);
      sums.block.channels = tn_product_block_start(product, block + 1) - start;
      sums.weights = work->packed + (point * after.square_step + start) * channels;
      kernels->panel(&sums);
    }
  }
  return kernels->gather_squares(&after, &at->block);
}

static bool run_finite_squares(const job *work, const task *at, float *scratch) {
  tn_square items[TN_MOST_SQUARES];
  size_t side = work->product->side, count = 0;
  size_t left = at->box.images * tn_nn_divide_up(at->box.rows, side) * tn_nn_divide_up(at->box.columns, side);
  for (size_t image = at->image; image < at->image + at->box.images; image++)
    for (size_t y = at->y; y < at->y + at->box.rows; y += side)
      for (size_t x = 0; x < at->box.columns; x += side) {
        items[count++] = (tn_square){image, y, x};
        if (count < (left > TN_MOST_SQUARES ? TN_SQUARE_CHUNK : left)) continue;
        if (!run_square_chunk(work, at, items, count, scratch)) return false;
        left -= count;
        count = 0;
      }
  return true;
}

/* The transforms subtract, and so would make NaN of an infinity. A box that meets one is redone by the definition. */
static void run_squares(const job *work, task at, void *scratch) {
  if (run_finite_squares(work, &at, scratch)) return;
  size_t end = at.block.first_pixel + at.block.pixels, most = work->product->scratch_size / work->product->depth;
  for (; at.block.first_pixel < end; at.block.first_pixel += at.block.pixels) {
    at.block.pixels = TN_MIN(most, end - at.block.first_pixel);
    run_gemm(work, &at, scratch);
  }
}

static void run_rows_by_panels(const job *work, const tn_block *all, tn_rows rows) {
  const tn_product *product = work->product;
  tn_block part = *all;
  for (size_t block = 0; block < product->blocks; block++) {
    size_t start = tn_product_block_start(product, block), end = tn_product_block_start(product, block + 1);
    rows.weights = work->packed + tn_product_block_offset(product, 0, start) - start;
    rows.weight_stride = end - start;
    part.first_channel = TN_MAX(start, all->first_channel);
    end = TN_MIN(end, all->first_channel + all->channels);
    part.channels = end - part.first_channel;
    if (part.first_channel < end) product->kernels->rows(&part, &rows);
  }
}

static void run_rows(const job *work, task *at) {
  const tn_product *product = work->product;
  if (product->parts > 1) {
    size_t lanes = product->kernels->lanes, vectors = tn_nn_divide_up(product->outputs, lanes);
    size_t first = at->part * vectors / product->parts * lanes, end = (at->part + 1) * vectors / product->parts * lanes;
    at->block.first_channel = first;
    at->block.channels = TN_MIN(end, product->outputs) - first;
  }
  tn_rows rows = {work->data->input, work->data->weights, product->depth, product->outputs, product->skips_zeros};
  if (work->packed) {
    rows.weights = work->packed;
    rows.weight_stride = tn_round_up(product->outputs, product->kernels->lanes);
  }
  if (product->has_rows_in_panels)
    run_rows_by_panels(work, &at->block, rows);
  else
    product->kernels->rows(&at->block, &rows);
}

static void run_tasks(size_t begin, size_t end, size_t thread, void *user) {
  const job *work = user;
  const tn_product *product = work->product;
  void *band = product->scratch_size ? work->bands + thread * thread_bytes(product) : NULL;
  for (size_t index = begin; index < end; index++) {
    task at = task_at(work, index);
    switch (product->method) {
    case TN_PRODUCT_GEMM: run_gemm(work, &at, band); break;
    case TN_PRODUCT_SQUARES: run_squares(work, at, band); break;
    case TN_PRODUCT_ROWS: run_rows(work, &at); break;
    case TN_PRODUCT_DEPTHWISE_3X3:
      product->kernels->depthwise_3x3(&at.block, &product->window, work->data->input, work->data->weights);
      break;
    case TN_PRODUCT_DEPTHWISE_WIDE:
      product->kernels->depthwise_wide(&at.block, &product->window, work->data->input, work->data->weights);
      break;
    default: run_tiles(work, &at, band); continue;
    }
    apply_curve(&work->data->curve, &at.block);
  }
}

static void run_empty(const tn_product *product, const tn_product_data *data) {
  if (!product->pixels || !product->outputs) return;
  memset(data->output, 0, product->pixels * product->outputs * tn_dtype_sizes[product->dtype]);
  tn_block all = {data->output, product->outputs, 0, product->pixels, 0, product->outputs, &data->epilogue};
  product->kernels->finish(&all);
  apply_curve(&data->curve, &all);
}

void tn_product_run(const tn_call *call, const tn_product *product, const tn_product_data *data, void *scratch) {
  if (product->method == TN_PRODUCT_EMPTY) {
    run_empty(product, data);
    return;
  }
  job work = {product, data, product->packed, scratch};
  if (packing_bytes(product)) {
    tn_product_pack(product, data->weights, scratch);
    work.packed = scratch;
    work.bands += packing_bytes(product);
  }
  size_t tasks = product->box_count * product->parts;
  if (product->threads > 1)
    tn_call_parallel(call, tasks, 1, run_tasks, &work);
  else
    run_tasks(0, tasks, 0, &work);
}

tn_status tn_product_compute(tn_call *call, const tn_product *product, const tn_product_data *data) {
  size_t bytes = tn_product_scratch_bytes(product);
  void *scratch = bytes ? tn_call_memory(call, bytes, 1) : NULL;
  if (bytes && !scratch) return tn_call_status(call);
  tn_product_run(call, product, data, scratch);
  return TN_OK;
}
