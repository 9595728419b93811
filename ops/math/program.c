#include "ops/math/program.h"
#include "executor/tensor/elements.h"

enum {
  SCRATCH_BYTES = 24 * 1024, /* for all buffers; on the stack, and within the first-level cache */
  BUFFER_SLACK = 64,         /* see tn_vector_loops.spread */
  MOST_BUFFERED = 1024,      /* elements of a block that uses buffers */
  MOST_UNBUFFERED = 16384,
  LONG_ROW = 192 /* from here on, a call of the loop for each row is cheaper than expanding an input */
};

bool tn_broadcast_shapes(const tn_shape *shapes, size_t count, int64_t dims[TN_MAX_RANK], tn_shape *result) {
  int rank = 0;
  bool is_ranked = true;
  for (size_t i = 0; i < count; i++) {
    is_ranked &= shapes[i].rank >= 0;
    rank = TN_MAX(rank, shapes[i].rank);
  }
  for (int axis = 0; axis < rank; axis++) {
    int64_t merged = 1;
    for (size_t i = 0; i < count; i++) {
      int own_axis = axis - (rank - shapes[i].rank);
      int64_t dim = own_axis < 0 ? 1 : shapes[i].dims[own_axis];
      if (dim == 1 || dim == merged) continue;
      if (merged == 1 || merged == TN_UNKNOWN)
        merged = dim;
      else if (dim != TN_UNKNOWN)
        return false;
    }
    dims[axis] = merged;
  }
  *result = is_ranked ? (tn_shape){rank, dims} : TN_ANY_SHAPE;
  return true;
}

size_t tn_broadcast_source(tn_shape own, tn_shape whole, size_t at) {
  if (tn_shape_equal(own, whole)) return at;
  size_t found = 0, step = 1;
  for (int axis = -1; axis >= -own.rank; axis--) {
    size_t length = (size_t)tn_shape_dim(whole, axis), own_length = (size_t)tn_shape_dim(own, axis);
    if (own_length > 1) found += at % length * step;
    at /= length;
    step *= own_length;
  }
  return found;
}

bool tn_fills_last_axes(const tn_tensor *value, tn_shape shape) {
  size_t filled = 1;
  for (int axis = -1; filled < value->count; axis--) {
    if (tn_shape_dim(value->shape, axis) != tn_shape_dim(shape, axis)) return false;
    filled *= (size_t)tn_shape_dim(shape, axis);
  }
  return true;
}

static tn_program_value value_of_type(tn_dtype dtype) {
  return (tn_program_value){.dtype = (uint8_t)dtype, .size = tn_dtype_sizes[dtype]};
}

tn_program *tn_program_start(tn_call *call, size_t input_count) {
  tn_program *program = tn_call_params(call, sizeof *program);
  if (!program) return NULL;
  program->context = call->scope->context;
  program->input_count = input_count;
  for (size_t i = 0; i < input_count; i++) program->values[i] = value_of_type(call->inputs[i]->dtype);
  return program;
}

size_t tn_program_append(tn_program *program, tn_loop loop, tn_dtype result, size_t arity, const size_t *operands,
                         double constant) {
  size_t value = program->input_count + program->step_count;
  tn_program_step *step = &program->steps[program->step_count++];
  *step = (tn_program_step){.loop = loop, .constant = constant, .arity = (uint8_t)arity};
  for (size_t i = 0; i < arity; i++) step->operands[i] = (uint8_t)operands[i];
  program->values[value] = value_of_type(result);
  program->cost++;
  return value;
}

/* Merges the output's axes, and finds each input's strides along them. */
static tn_status merge_axes(tn_call *call, tn_program *program, const tn_shape *shapes, tn_shape shape) {
  size_t dims[TN_MAX_RANK], rank = 0;
  uint32_t varying[TN_MAX_RANK]; /* a bit for each input that is not broadcast along the axis */
  for (int back = 1; back <= shape.rank; back++) {
    size_t dim = (size_t)shape.dims[shape.rank - back];
    if (dim == 1) continue;
    uint32_t inputs = 0;
    for (size_t i = 0; i < program->input_count; i++)
      if (back <= shapes[i].rank && shapes[i].dims[shapes[i].rank - back] != 1) inputs |= 1u << i;
    if (rank && varying[rank - 1] == inputs) {
      dims[rank - 1] *= dim;
    } else {
      dims[rank] = dim;
      varying[rank++] = inputs;
    }
  }
  if (!rank) {
    dims[0] = 1;
    varying[rank++] = UINT32_MAX;
  }

  program->rank = rank;
  program->dims = tn_call_memory(call, rank * (1 + program->input_count), sizeof(size_t));
  if (!program->dims) return tn_call_status(call);
  program->strides = program->dims + rank;
  for (size_t axis = 0; axis < rank; axis++) program->dims[axis] = dims[axis];
  for (size_t i = 0; i < program->input_count; i++)
    for (size_t axis = 0, stride = 1; axis < rank; axis++) {
      bool varies = varying[axis] >> i & 1;
      program->strides[i * rank + axis] = varies ? stride : 0;
      if (varies) stride *= dims[axis];
    }
  return TN_OK;
}

/* Gives each result but the last a buffer, and returns how many are needed. */
static size_t assign_buffers(tn_program *program) {
  uint8_t last_reader[TN_PROGRAM_VALUES] = {0};
  for (size_t i = 0; i < program->step_count; i++)
    for (size_t j = 0; j < program->steps[i].arity; j++) last_reader[program->steps[i].operands[j]] = (uint8_t)i;
  uint32_t taken = 0;
  size_t needed = 0;
  for (size_t i = 0; i + 1 < program->step_count; i++) {
    const tn_program_step *step = &program->steps[i];
    size_t buffer = (size_t)__builtin_ctz(~taken);
    program->values[program->input_count + i].buffer = (uint8_t)buffer;
    taken |= 1u << buffer;
    needed = TN_MAX(needed, buffer + 1);
    for (size_t j = 0; j < step->arity; j++) {
      size_t operand = step->operands[j];
      if (operand >= program->input_count && last_reader[operand] == i)
        taken &= ~(1u << program->values[operand].buffer);
    }
  }
  return needed;
}

/* Along how many of the first `axis_count` axes an input varies. */
static size_t count_varying(const tn_program *program, size_t input, size_t axis_count) {
  size_t count = 0;
  for (size_t axis = 0; axis < axis_count; axis++) count += program->strides[input * program->rank + axis] != 0;
  return count;
}

static void choose_blocks(tn_program *program, size_t buffer_count) {
  const size_t *dims = program->dims;
  bool has_short_rows = dims[0] < LONG_ROW;
  for (size_t i = 0; has_short_rows && i < program->input_count; i++)
    buffer_count += count_varying(program, i, program->rank) % program->rank != 0;

  size_t most = MOST_UNBUFFERED;
  if (buffer_count) {
    size_t size = 1;
    for (size_t i = 0; i + 1 < program->input_count + program->step_count; i++)
      size = TN_MAX(size, program->values[i].size);
    most = MOST_BUFFERED;
    while ((most * size + BUFFER_SLACK) * buffer_count > SCRATCH_BYTES) most /= 2;
    program->buffer_bytes = tn_round_up(most * size + BUFFER_SLACK, 16);
  }

  size_t split = 0, tile = 1;
  while (has_short_rows && split + 1 < program->rank && dims[split] <= most && 2 * tile * dims[split] <= most)
    tile *= dims[split++];
  size_t chunk = dims[split];
  program->block_count = 1;
  if (chunk > most || chunk * tile > most) {
    chunk = most / tile;
    if (chunk > 16) chunk &= ~(size_t)15; /* whole vectors */
    program->block_count = (dims[split] - 1) / chunk + 1;
  }
  for (size_t axis = split + 1; axis < program->rank; axis++) program->block_count *= dims[axis];
  program->split = split;
  program->tile = tile;
  program->chunk = chunk;
}

tn_status tn_program_finish(tn_call *call, tn_program *program, const tn_shape *shapes, tn_shape shape) {
  for (int axis = 0; axis < shape.rank; axis++)
    if (!shape.dims[axis]) return TN_OK; /* no blocks */
  TN_TRY(merge_axes(call, program, shapes, shape));
  size_t buffer_count = assign_buffers(program);
  choose_blocks(program, buffer_count);

  for (size_t i = 0; i < program->input_count; i++) {
    tn_program_value *input = &program->values[i];
    size_t varying = count_varying(program, i, program->split + 1);
    input->is_repeated = varying == 0;
    input->is_expanded = varying != 0 && varying != program->split + 1;
    if (input->is_expanded) input->buffer = (uint8_t)buffer_count++;
  }
  for (size_t i = 0; i < program->step_count; i++) {
    tn_program_step *step = &program->steps[i];
    for (size_t j = 0; j < step->arity; j++) step->repeats |= program->values[step->operands[j]].is_repeated << j;
    program->values[program->input_count + i].is_repeated = step->repeats == (1 << step->arity) - 1;
  }
  return TN_OK;
}

/* Writes an input's elements for `count` positions of `axis`, each of `tile` elements. The depth is at most the rank.
 */
static void expand(const tn_program *program, size_t input, size_t axis, size_t count, size_t tile, const char *from,
                   char *to) {
  const size_t *strides = program->strides + input * program->rank;
  size_t size = program->values[input].size, varying = count_varying(program, input, axis);
  if (strides[axis] && varying == axis) {
    memcpy(to, from, count * tile * size);
  } else if (strides[axis] && !varying && size == 4) {
    TN_SIMD_PICK(program->context, tn_math_loops)->spread(count, tile, from, to);
  } else if (!varying && size == 1) {
    for (size_t i = 0; i < count; i++) memset(to + i * tile, from[i * strides[axis]], tile);
  } else if (!axis) {
    memcpy(to, from, size);
    tn_repeat_bytes(to, size * count, to, size);
  } else {
    size_t inner = program->dims[axis - 1], inner_tile = tile / inner, distinct = strides[axis] ? count : 1;
    for (size_t i = 0; i < distinct; i++)
      expand(program, input, axis - 1, inner, inner_tile, from + i * strides[axis] * size, to + i * tile * size);
    if (!strides[axis]) tn_repeat_bytes(to, tile * size * count, to, tile * size);
  }
}

typedef struct run {
  const tn_program *program;
  const void *const *inputs;
  char *out;
  atomic_bool has_failed;
} run;

static bool run_steps(const tn_program *program, size_t count, const void **at, char *scratch, void *out) {
  for (size_t i = 0; i < program->step_count; i++) {
    const tn_program_step *step = &program->steps[i];
    const tn_program_value *result = &program->values[program->input_count + i];
    void *to = i + 1 == program->step_count ? out : scratch + result->buffer * program->buffer_bytes;
    const void *b = step->arity > 1 ? at[step->operands[1]] : &step->constant;
    const void *c = step->arity > 2 ? at[step->operands[2]] : &step->constant;
    if (!step->loop(result->is_repeated ? 1 : count, to, at[step->operands[0]], b, c, step->repeats)) return false;
    at[program->input_count + i] = to;
  }
  return true;
}

static void run_blocks(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  run *job = user;
  const tn_program *program = job->program;
  const size_t input_count = program->input_count, rank = program->rank, split = program->split, *dims = program->dims;
  const size_t out_size = program->values[input_count + program->step_count - 1].size;
  _Alignas(TN_ALIGNMENT) char scratch[SCRATCH_BYTES];
  const void *at[TN_PROGRAM_VALUES];
  /* What each expanded input's buffer holds: the blocks of a bias are all alike. */
  struct {
    size_t offset, chunk;
  } held[TN_PROGRAM_INPUTS];
  for (size_t i = 0; i < input_count; i++) held[i].offset = held[i].chunk = 0;

  size_t position[TN_MAX_RANK];
  position[split] = 0;
  for (size_t axis = split + 1; axis < rank; axis++) position[axis] = 0;
  char *out = job->out;
  if (begin) {
    size_t chunks = (dims[split] - 1) / program->chunk + 1, outer = begin / chunks;
    position[split] = begin % chunks * program->chunk;
    out += (outer * dims[split] + position[split]) * program->tile * out_size;
    for (size_t axis = split + 1; axis < rank; outer /= dims[axis++]) position[axis] = outer % dims[axis];
  }

  for (size_t block = begin; block < end; block++) {
    size_t chunk = TN_MIN(program->chunk, dims[split] - position[split]);
    for (size_t i = 0; i < input_count; i++) {
      const tn_program_value *input = &program->values[i];
      const size_t *strides = program->strides + i * rank;
      size_t offset = position[split] * strides[split];
      for (size_t axis = split + 1; axis < rank; axis++) offset += position[axis] * strides[axis];
      const char *from = (const char *)job->inputs[i] + offset * input->size;
      at[i] = from;
      if (!input->is_expanded) continue;
      char *buffer = scratch + input->buffer * program->buffer_bytes;
      at[i] = buffer;
      if (held[i].offset == offset && held[i].chunk >= chunk) continue;
      expand(program, i, split, chunk, program->tile, from, buffer);
      held[i].offset = offset;
      held[i].chunk = chunk;
    }
    if (!run_steps(program, chunk * program->tile, at, scratch, out)) {
      atomic_store_explicit(&job->has_failed, true, memory_order_relaxed);
      return;
    }
    out += chunk * program->tile * out_size;
    position[split] += chunk;
    for (size_t axis = split + 1; axis < rank && position[axis - 1] == dims[axis - 1]; axis++) {
      position[axis - 1] = 0;
      position[axis]++;
    }
  }
}

bool tn_program_run(const tn_call *call, const void *const *inputs, void *out) {
  const tn_program *program = call->params;
  run job = {.program = program, .inputs = inputs, .out = out};
  if (program->block_count == 1)
    run_blocks(0, 1, 0, &job);
  else if (program->block_count)
    tn_call_parallel(call, program->block_count, TN_MATH_GRAIN / (program->chunk * program->tile * program->cost) + 1,
                     run_blocks, &job);
  return !atomic_load_explicit(&job.has_failed, memory_order_relaxed);
}

bool tn_program_run_call(const tn_call *call, void *out) {
  const tn_program *program = call->params;
  const void *inputs[TN_PROGRAM_INPUTS];
  for (size_t i = 0; i < program->input_count; i++) inputs[i] = call->inputs[i]->data;
  return tn_program_run(call, inputs, out);
}
