#include "ops/array/move_loops.h"
#include <string.h>

/* A move in bytes, simplified. Its last two axes are the plane that `loop` copies. */
typedef struct planned_move {
  struct planned_move *next;
  ptrdiff_t source;
  size_t output;
  int64_t from, to;
  int64_t run, bytes;
  tn_plane_loop loop;
  int rank;
  tn_move_axis axes[];
} planned_move;

typedef struct move_plan {
  planned_move *first, *last;
  /* Not 0 if the moves are independent and each copies this many runs along one axis, as in a concatenation. */
  int64_t shared_rows;
  int64_t row_bytes;
} move_plan;

void tn_dense_steps(tn_shape shape, int64_t *steps) {
  int64_t step = 1;
  for (int i = shape.rank - 1; i >= 0; i--) {
    steps[i] = step;
    step *= shape.dims[i];
  }
}

void tn_move_start_dense(tn_move *move, ptrdiff_t source, tn_shape shape) {
  tn_move_start(move, source);
  for (int i = 0; i < shape.rank; i++) tn_move_along(move, shape.dims[i], 0, 0);
  tn_move_pack(move);
  for (int i = 0; i < shape.rank; i++) move->axes[i].from = move->axes[i].to;
}

void tn_move_pack(tn_move *move) {
  int64_t step = 1;
  for (int i = move->rank - 1; i >= 0; i--) {
    move->axes[i].to = step;
    if (!tn_size_multiply(step, move->axes[i].count, &step)) step = 0; /* only an empty move can overflow */
  }
}

static bool continues(tn_move_axis outer, tn_move_axis inner) {
  int64_t from, to;
  return tn_size_multiply(inner.from, inner.count, &from) && tn_size_multiply(inner.to, inner.count, &to) &&
         outer.from == from && outer.to == to;
}

/* Puts the axes in the output's order, drops those of one element and merges neighbours. Takes the innermost off if it
 * is dense on both sides. Returns the length of that run, or 0 for an empty move. */
static int64_t simplify(tn_move *move) {
  tn_move_axis *axes = move->axes;
  int kept = 0, merged = 0;
  for (int i = 0; i < move->rank; i++) {
    tn_move_axis axis = axes[i];
    if (axis.count == 0) return 0;
    if (axis.count == 1) continue;
    if (move->source == TN_FROM_ZEROS) axis.from = axis.to;
    int at = kept++;
    for (; at > 0 && axes[at - 1].to < axis.to; at--) axes[at] = axes[at - 1];
    axes[at] = axis;
  }
  for (int i = 0; i < kept; i++) {
    tn_move_axis axis = axes[i];
    if (merged && continues(axes[merged - 1], axis)) axis.count *= axes[--merged].count;
    axes[merged++] = axis;
  }
  bool is_dense = merged && axes[merged - 1].from == 1 && axes[merged - 1].to == 1;
  move->rank = merged - is_dense;
  return is_dense ? axes[merged - 1].count : 1;
}

/* Makes the axis along which the source is dense the rows of the plane, so that a transposition can go by tiles. */
static void choose_rows(planned_move *move) {
  for (int i = 0; move->run <= TN_SHORT_RUN && i < move->rank - 2; i++) {
    tn_move_axis axis = move->axes[i];
    if (axis.from != move->run || move->axes[move->rank - 1].from == move->run) continue;
    memmove(&move->axes[i], &move->axes[i + 1], (size_t)(move->rank - 2 - i) * sizeof axis);
    move->axes[move->rank - 2] = axis;
    return;
  }
}

static bool measure_in_bytes(const tn_move *move, int64_t run, int64_t size, planned_move *planned) {
  int64_t from_size = move->source == TN_FROM_ZEROS ? 0 : size;
  bool fits = tn_size_multiply(move->from, from_size, &planned->from) &&
              tn_size_multiply(move->to, size, &planned->to) && tn_size_multiply(run, size, &planned->run);
  planned->bytes = planned->run;
  for (int i = 0, padding = planned->rank - move->rank; fits && i < planned->rank; i++) {
    tn_move_axis axis = i < padding ? (tn_move_axis){1, 0, 0} : move->axes[i - padding];
    fits = tn_size_multiply(axis.from, from_size, &axis.from) && tn_size_multiply(axis.to, size, &axis.to) &&
           tn_size_multiply(planned->bytes, axis.count, &planned->bytes);
    planned->axes[i] = axis;
  }
  return fits;
}

static tn_status plan_simplified(tn_call *call, const tn_move *move, int64_t run) {
  if (!run) return TN_OK;
  int rank = TN_MAX(move->rank, 2);
  move_plan *plan = call->params ? call->params : tn_call_params(call, sizeof *plan);
  planned_move *planned = plan ? tn_call_memory(call, 1, sizeof *planned + (size_t)rank * sizeof(tn_move_axis)) : NULL;
  if (!planned) return tn_call_status(call);
  *planned = (planned_move){.source = move->source, .output = move->output, .rank = rank};
  if (!measure_in_bytes(move, run, tn_dtype_sizes[tn_call_output_dtype(call, move->output)], planned))
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the tensors have more bytes than can be addressed");
  choose_rows(planned);
  planned->loop = move->source == TN_FROM_ZEROS ? tn_clear_plane
                                                : tn_choose_plane_loop(planned->axes + rank - 2, (size_t)planned->run);

  int64_t rows = move->rank == 1 && move->source != TN_FROM_OUTPUT ? move->axes[0].count : 0;
  bool shares =
      (!plan->first || plan->shared_rows == rows) && tn_size_add(plan->row_bytes, planned->run, &plan->row_bytes);
  plan->shared_rows = shares ? rows : 0;
  *(plan->last ? &plan->last->next : &plan->first) = planned;
  plan->last = planned;
  return TN_OK;
}

tn_status tn_plan_move(tn_call *call, tn_move *move) { return plan_simplified(call, move, simplify(move)); }

tn_status tn_plan_only_move(tn_call *call, tn_move *move, tn_shape shape) {
  int64_t run = simplify(move);
  if (run && move->rank == 0 && move->source >= 0 && (size_t)run == call->inputs[move->source]->count)
    return tn_call_forward(call, move->output, (size_t)move->source, shape);
  return plan_simplified(call, move, run);
}

static char *first_to(const tn_call *call, const planned_move *move) {
  return (char *)call->outputs[move->output]->data + move->to;
}

static const char *first_from(const tn_call *call, const planned_move *move) {
  const tn_tensor *source = move->source >= 0 ? call->inputs[move->source] : call->outputs[move->output];
  return (const char *)source->data + move->from;
}

static void copy_planes(char *to, const char *from, const planned_move *move, const tn_move_axis *axes, int64_t run) {
  int outer = move->rank - 2;
  int64_t index[TN_MOVE_RANK];
  for (int i = 0; i < outer; i++) index[i] = 0;
  for (;;) {
    move->loop(to, from, axes + outer, (size_t)run);
    int i = outer - 1;
    for (; i >= 0 && index[i] == axes[i].count - 1; i--) {
      to -= index[i] * axes[i].to;
      from -= index[i] * axes[i].from;
      index[i] = 0;
    }
    if (i < 0) return;
    index[i]++;
    to += axes[i].to;
    from += axes[i].from;
  }
}

typedef struct shared_move {
  const tn_call *call;
  const planned_move *move;
  int axis; /* that the threads divide, or -1 for the run */
} shared_move;

static void copy_part(size_t begin, size_t end, size_t thread, void *user) {
  const shared_move *shared = user;
  const planned_move *move = shared->move;
  (void)thread;
  tn_move_axis axes[TN_MOVE_RANK], bytes = {move->run, 1, 1};
  memcpy(axes, move->axes, (size_t)move->rank * sizeof *axes);
  tn_move_axis *divided = shared->axis < 0 ? &bytes : &axes[shared->axis];
  divided->count = (int64_t)(end - begin);
  copy_planes(first_to(shared->call, move) + (int64_t)begin * divided->to,
              first_from(shared->call, move) + (int64_t)begin * divided->from, move, axes, bytes.count);
}

static void copy_on_threads(const tn_call *call, const planned_move *move) {
  enum { EVEN_ENOUGH = 16 };
  shared_move shared = {call, move, 0};
  for (int i = 1; i < move->rank && move->axes[shared.axis].count < EVEN_ENOUGH; i++)
    if (move->axes[i].count > move->axes[shared.axis].count) shared.axis = i;
  int64_t count = move->axes[shared.axis].count;
  if (count < EVEN_ENOUGH && move->run >= TN_BYTES_PER_TASK / EVEN_ENOUGH) {
    shared.axis = -1;
    count = move->run;
  }
  tn_call_parallel(call, (size_t)count, (size_t)(TN_BYTES_PER_TASK / (move->bytes / count) + 1), copy_part, &shared);
}

/* Takes all the moves through one band of rows after another, so that each cache line is fetched once. */
static void copy_bands(size_t begin, size_t end, size_t thread, void *user) {
  enum { BAND_BYTES = 16 << 10, LEAST_ROWS = 8 };
  const tn_call *call = user;
  const move_plan *plan = call->params;
  (void)thread;
  int64_t band = TN_MAX(BAND_BYTES / plan->row_bytes, LEAST_ROWS);
  for (int64_t row = (int64_t)begin; row < (int64_t)end; row += band)
    for (const planned_move *move = plan->first; move; move = move->next) {
      tn_move_axis plane[2] = {move->axes[0], move->axes[1]};
      plane[1].count = TN_MIN(band, (int64_t)end - row);
      move->loop(first_to(call, move) + row * plane[1].to, first_from(call, move) + row * plane[1].from, plane,
                 (size_t)move->run);
    }
}

tn_status tn_run_moves(tn_call *call) {
  const move_plan *plan = call->params;
  if (!plan) return TN_OK;
  if (plan->shared_rows > 64 && plan->first != plan->last) {
    tn_call_parallel(call, (size_t)plan->shared_rows, (size_t)(TN_BYTES_PER_TASK / plan->row_bytes + 1), copy_bands,
                     call);
    return TN_OK;
  }
  for (const planned_move *move = plan->first; move; move = move->next)
    if (move->bytes / 2 >= TN_BYTES_PER_TASK && call->scope->context->pool)
      copy_on_threads(call, move);
    else
      copy_planes(first_to(call, move), first_from(call, move), move, move->axes, move->run);
  return TN_OK;
}
