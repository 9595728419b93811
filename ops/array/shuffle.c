/* Transposition, and the ops that trade space for depth or for batch. */
#include "ops/array/move.h"
#include "ops/array/register.h"

/* Plans the copy of input 0, seen under the shape `view`, with its axes in that order, to an output of `shape`. */
static tn_status plan_permutation(tn_call *call, tn_shape view, const int *order, tn_shape shape) {
  if (!call->inputs[0]->count) return TN_OK; /* empty, or not known yet */
  int64_t steps[TN_MAX_RANK];
  tn_dense_steps(view, steps);
  tn_move move;
  tn_move_start(&move, 0);
  for (int i = 0; i < view.rank; i++) tn_move_along(&move, view.dims[order[i]], steps[order[i]], 0);
  tn_move_pack(&move);
  return tn_plan_only_move(call, &move, shape);
}

static tn_status check_transpose(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers perm;
  TN_TRY(tn_read_vector(call, 1, &perm));
  TN_TRY(tn_match_rank(call, &perm, "perm", &input));
  if (!perm.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(input.rank));
  int order[TN_MAX_RANK];
  int64_t dims[TN_MAX_RANK];
  bool is_used[TN_MAX_RANK] = {false};
  for (int i = 0; i < input.rank; i++) {
    int64_t axis = perm.items[i] < 0 ? perm.items[i] + input.rank : perm.items[i];
    TN_REQUIRE(call, axis >= 0 && axis < input.rank && !is_used[axis],
               "perm is %s, but must name each of the %d axes once", TN_INTEGERS_TEXT(&perm), input.rank);
    is_used[axis] = true;
    order[i] = (int)axis;
    dims[i] = input.dims[axis];
  }
  tn_shape shape = {input.rank, dims};
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return plan_permutation(call, input, order, shape);
}

static tn_status divide_dim(tn_call *call, const char *what, int64_t dim, int64_t divisor, int64_t *quotient) {
  TN_REQUIRE(call, dim < 0 || divisor < 1 || dim % divisor == 0,
             "%s is %" PRId64 ", but for this block size must be a multiple of %" PRId64, what, dim, divisor);
  *quotient = dim < 0 || divisor < 1 ? TN_UNKNOWN : dim / divisor;
  return TN_OK;
}

static tn_status read_block_size(tn_call *call, int64_t *block) {
  *block = tn_call_int(call, "block_size");
  TN_REQUIRE(call, *block >= 2, "block_size is %" PRId64 ", but must be at least 2", *block);
  return tn_require_rank(call, 0, 4);
}

/* Both sides are the same six factors in different orders. */
enum { BATCH, ROW, COLUMN, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL, FACTORS };

static const int factor_orders[2][2][FACTORS] = {
    /* channels last: deep, then wide */
    {{BATCH, ROW, COLUMN, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL},
     {BATCH, ROW, ROW_IN_BLOCK, COLUMN, COLUMN_IN_BLOCK, CHANNEL}},
    /* channels first */
    {{BATCH, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL, ROW, COLUMN},
     {BATCH, CHANNEL, ROW, ROW_IN_BLOCK, COLUMN, COLUMN_IN_BLOCK}},
};

static tn_status check_depth_shuffle(tn_call *call, bool to_space) {
  int64_t block, area;
  TN_TRY(read_block_size(call, &block));
  TN_TRY(tn_dims_multiply(call, block, block, &area));
  bool channels_first = tn_call_is(call, "data_format", "NCHW");
  int height = channels_first ? 2 : 1, width = height + 1, depth = channels_first ? 1 : 3;
  const int64_t *in = (call->inputs[0]->shape.rank < 0 ? tn_shape_of_rank(4) : call->inputs[0]->shape).dims;
  int64_t out[4] = {in[0]};
  if (to_space) {
    TN_TRY(tn_dims_multiply(call, in[height], block, &out[height]));
    TN_TRY(tn_dims_multiply(call, in[width], block, &out[width]));
    TN_TRY(divide_dim(call, "the depth", in[depth], area, &out[depth]));
  } else {
    TN_TRY(divide_dim(call, "the height", in[height], block, &out[height]));
    TN_TRY(divide_dim(call, "the width", in[width], block, &out[width]));
    TN_TRY(tn_dims_multiply(call, in[depth], area, &out[depth]));
  }
  TN_TRY(tn_call_set_shape(call, 0, (tn_shape){4, out}));

  const int64_t *deep = to_space ? in : out, *wide = to_space ? out : in;
  const int64_t factors[FACTORS] = {in[0], deep[height], deep[width], block, block, wide[depth]};
  const int *from = factor_orders[channels_first][!to_space], *to = factor_orders[channels_first][to_space];
  int64_t view[FACTORS];
  int place[FACTORS], order[FACTORS];
  for (int i = 0; i < FACTORS; i++) {
    view[i] = factors[from[i]];
    place[from[i]] = i;
  }
  for (int i = 0; i < FACTORS; i++) order[i] = place[to[i]];
  return plan_permutation(call, (tn_shape){FACTORS, view}, order, (tn_shape){4, out});
}

static tn_status check_depth_to_space(tn_call *call) { return check_depth_shuffle(call, true); }
static tn_status check_space_to_depth(tn_call *call) { return check_depth_shuffle(call, false); }

/* Each dimension that is cut into blocks can treble the number of moves. */
enum { MOST_BLOCKED_DIMS = 6 };

/* A stretch of a padded dimension that is a box of blocks and of places within them. */
typedef struct stretch {
  int64_t start, blocks, places;
} stretch;

/* Cuts [start, end) into the rest of a first block, whole blocks, and the beginning of a last one. */
static int cut_into_stretches(int64_t start, int64_t end, int64_t block, stretch stretches[3]) {
  int count = 0;
  while (start < end) {
    int64_t blocks = start % block ? 0 : (end - start) / block;
    stretch next = {start, TN_MAX(blocks, 1), TN_MIN(block - start % block, end - start)};
    stretches[count++] = next;
    start += next.blocks * next.places;
  }
  return count;
}

typedef struct batch_shuffle {
  bool to_space;
  tn_integers blocks, margins; /* the margins are paddings or crops */
  tn_shape spatial, batched;
} batch_shuffle;

static void move_between(tn_move *move, bool to_space, int64_t count, int64_t spatial_step, int64_t batched_step) {
  tn_move_along(move, count, to_space ? batched_step : spatial_step, to_space ? spatial_step : batched_step);
}

/* Plans one move for each choice of a stretch in every dimension. Neither tensor is empty. */
static tn_status plan_batch_shuffle(tn_call *call, const batch_shuffle *shuffle) {
  int count = shuffle->blocks.count, stretch_counts[TN_MAX_RANK], move_count = 1;
  bool to_space = shuffle->to_space;
  tn_shape spatial = shuffle->spatial;
  int64_t spatial_steps[TN_MAX_RANK], batched_steps[TN_MAX_RANK];
  tn_dense_steps(spatial, spatial_steps);
  tn_dense_steps(shuffle->batched, batched_steps);
  stretch stretches[TN_MAX_RANK][3];
  for (int i = 0; i < count; i++) {
    int64_t start = shuffle->margins.items[2 * i];
    stretch_counts[i] = cut_into_stretches(start, start + spatial.dims[i + 1], shuffle->blocks.items[i], stretches[i]);
    move_count *= stretch_counts[i];
  }
  for (int number = 0; number < move_count; number++) {
    tn_move move;
    tn_move_start(&move, 0);
    move_between(&move, to_space, spatial.dims[0], spatial_steps[0], batched_steps[0]);
    move_between(&move, to_space, spatial_steps[count], 1, 1);
    int64_t *spatial_first = to_space ? &move.to : &move.from, *batched_first = to_space ? &move.from : &move.to;
    int64_t place_step = spatial.dims[0] * batched_steps[0];
    for (int i = count - 1, choices = number; i >= 0; choices /= stretch_counts[i--]) {
      stretch part = stretches[i][choices % stretch_counts[i]];
      int64_t block = shuffle->blocks.items[i], step = spatial_steps[i + 1];
      *spatial_first += (part.start - shuffle->margins.items[2 * i]) * step;
      *batched_first += part.start / block * batched_steps[i + 1] + part.start % block * place_step;
      move_between(&move, to_space, part.blocks, part.places * step, batched_steps[i + 1]);
      move_between(&move, to_space, part.places, step, place_step);
      place_step *= block;
    }
    TN_TRY(tn_plan_move(call, &move));
  }
  return TN_OK;
}

static tn_status infer_batch_shuffle(tn_call *call, const batch_shuffle *shuffle, tn_shape input, int64_t *dims) {
  int64_t volume = 1;
  int blocked = 0;
  for (int i = 0; i < shuffle->blocks.count; i++) {
    int64_t block = shuffle->blocks.items[i], dim = input.dims[i + 1], margin = TN_UNKNOWN;
    TN_REQUIRE(call, block > 0 || !shuffle->blocks.is_known, "block_shape is %s, but must be positive",
               TN_INTEGERS_TEXT(&shuffle->blocks));
    if (block > 1 && ++blocked > MOST_BLOCKED_DIMS)
      return tn_call_fail(call, TN_UNSUPPORTED, "block_shape is %s, but at most %d of its sizes may be above 1",
                          TN_INTEGERS_TEXT(&shuffle->blocks), MOST_BLOCKED_DIMS);
    TN_TRY(tn_dims_multiply(call, volume, block, &volume));
    if (shuffle->margins.is_known)
      TN_TRY(tn_dims_add(call, shuffle->margins.items[2 * i], shuffle->margins.items[2 * i + 1], &margin));
    if (shuffle->to_space) {
      TN_TRY(tn_dims_multiply(call, dim, block, &dim));
      TN_REQUIRE(call, dim < 0 || margin <= dim, "crops[%d] take %" PRId64 " from a dimension of only %" PRId64, i,
                 margin, dim);
      dims[i + 1] = dim < 0 || margin < 0 ? TN_UNKNOWN : dim - margin;
    } else {
      TN_TRY(tn_dims_add(call, dim, margin, &dim));
      TN_TRY(divide_dim(call, "a padded dimension", dim, block, &dims[i + 1]));
    }
  }
  return shuffle->to_space ? divide_dim(call, "the batch", input.dims[0], volume, &dims[0])
                           : tn_dims_multiply(call, input.dims[0], volume, &dims[0]);
}

/* The older ops have the attr block_size in place of the input block_shape. */
static tn_status read_blocks(tn_call *call, tn_integers *blocks) {
  if (call->input_count == 3) return tn_read_vector(call, 1, blocks);
  TN_TRY(read_block_size(call, &blocks->items[0]));
  blocks->items[1] = blocks->items[0];
  blocks->count = 2;
  blocks->is_known = true;
  return TN_OK;
}

static tn_status check_batch_shuffle(tn_call *call, bool to_space) {
  tn_shape input = call->inputs[0]->shape;
  const char *margins_name = to_space ? "crops" : "paddings";
  batch_shuffle shuffle;
  shuffle.to_space = to_space;
  TN_TRY(read_blocks(call, &shuffle.blocks));
  TN_TRY(tn_read_pairs(call, call->input_count - 1, &shuffle.margins));
  int count = shuffle.blocks.count;
  if (input.rank < 0 || count < 0) return tn_call_set_shape(call, 0, tn_shape_of_rank(input.rank));
  TN_REQUIRE(call, shuffle.margins.count < 0 || shuffle.margins.count == count,
             "%s has %d rows, but needs one for each of the %d block sizes", margins_name, shuffle.margins.count,
             count);
  TN_REQUIRE(call, input.rank > count,
             "input has shape %s, but needs a batch and a dimension for each of the %d block sizes",
             TN_SHAPE_TEXT(input), count);

  tn_dims dims;
  tn_dims_copy(&dims, input);
  TN_TRY(infer_batch_shuffle(call, &shuffle, input, dims.items));
  tn_shape shape = tn_dims_shape(&dims);
  TN_TRY(tn_call_set_shape(call, 0, shape));
  if (!tn_shape_is_known(input) || !shuffle.blocks.is_known || !shuffle.margins.is_known) return TN_OK;

  int64_t output_count = tn_dims_product(shape, 0, shape.rank);
  if (output_count > (int64_t)call->inputs[0]->count) {
    tn_move padding;
    tn_move_start_dense(&padding, TN_FROM_ZEROS, shape);
    TN_TRY(tn_plan_move(call, &padding));
  }
  shuffle.spatial = to_space ? shape : input;
  shuffle.batched = to_space ? input : shape;
  return output_count && call->inputs[0]->count ? plan_batch_shuffle(call, &shuffle) : TN_OK;
}

static tn_status check_batch_to_space(tn_call *call) { return check_batch_shuffle(call, true); }
static tn_status check_space_to_batch(tn_call *call) { return check_batch_shuffle(call, false); }

#define DEPTH_ATTRS "T: type, block_size: int, data_format: {'NHWC', 'NCHW'} = 'NHWC'"

static const tn_op_def ops[] = {
    TN_MOVING_OP("Transpose", "x: T, perm: Tperm", "y: T", "T: type, Tperm: {indices} = int32", check_transpose),
    TN_OP_ROW(TN_IMAGE_FLAGS, "DepthToSpace", "input: T", "output: T", DEPTH_ATTRS, check_depth_to_space, tn_run_moves),
    TN_OP_ROW(TN_IMAGE_FLAGS, "SpaceToDepth", "input: T", "output: T", DEPTH_ATTRS, check_space_to_depth, tn_run_moves),
    TN_MOVING_OP("BatchToSpace", "input: T, crops: Tidx", "output: T",
                 "T: type, block_size: int, Tidx: {indices} = int32", check_batch_to_space),
    TN_MOVING_OP("BatchToSpaceND", "input: T, block_shape: Tblock_shape, crops: Tcrops", "output: T",
                 "T: type, Tblock_shape: {indices} = int32, Tcrops: {indices} = int32", check_batch_to_space),
    TN_MOVING_OP("SpaceToBatch", "input: T, paddings: Tpaddings", "output: T",
                 "T: {numbers, bool, string}, Tpaddings: {indices} = int32, block_size: int", check_space_to_batch),
    TN_MOVING_OP("SpaceToBatchND", "input: T, block_shape: Tblock_shape, paddings: Tpaddings", "output: T",
                 "T: {numbers, bool, string}, Tblock_shape: {indices} = int32, Tpaddings: {indices} = int32",
                 check_space_to_batch),
};

tn_status tn_register_shuffle_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
