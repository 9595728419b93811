#include "ops/nn/staging.h"
#include "executor/tensor/half.h"

enum { TRANSPOSE_BLOCK = 16 };

static inline __attribute__((always_inline)) void transpose_sized(char *to, const char *from, size_t rows,
                                                                  size_t columns, size_t size) {
  for (size_t first = 0; first < rows; first += TRANSPOSE_BLOCK)
    for (size_t column = 0; column < columns; column++)
      for (size_t row = first; row < TN_MIN(rows, first + TRANSPOSE_BLOCK); row++)
        memcpy(to + (column * rows + row) * size, from + (row * columns + column) * size, size);
}

void tn_transpose_matrix(void *to, const void *from, size_t rows, size_t columns, size_t size) {
  if (size == sizeof(float))
    transpose_sized(to, from, rows, columns, sizeof(float));
  else
    transpose_sized(to, from, rows, columns, size);
}

/* Moves the channels of each image of `like`, which has them first, to the last axis or back. */
static void move_channels(char *to, const char *from, const tn_tensor *like, size_t size, bool to_last) {
  if (!like->count) return;
  size_t image = like->count / (size_t)like->shape.dims[0], channels = (size_t)like->shape.dims[1];
  size_t rows = to_last ? channels : image / channels;
  for (size_t first = 0; first < like->count; first += image)
    tn_transpose_matrix(to + first * size, from + first * size, rows, image / rows, size);
}

static void convert_to_floats(float *to, const tn_tensor *tensor) {
  const uint16_t *halves = tensor->data;
  const uint8_t *bytes = tensor->data;
  size_t count = tensor->count;
  if (tensor->dtype == TN_FLOAT16)
    for (size_t i = 0; i < count; i++) to[i] = tn_float16_to_float(halves[i]);
  else if (tensor->dtype == TN_BFLOAT16)
    for (size_t i = 0; i < count; i++) to[i] = tn_bfloat16_to_float(halves[i]);
  else if (tensor->dtype == TN_UINT8)
    for (size_t i = 0; i < count; i++) to[i] = bytes[i];
  else
    for (size_t i = 0; i < count; i++) to[i] = (float)tn_tensor_number(tensor, i);
}

static void convert_integers(void *to, size_t size, const tn_tensor *tensor) {
  for (size_t i = 0; i < tensor->count; i++) {
    uint64_t value = (uint64_t)tn_tensor_integer(tensor, i);
    switch (size) {
    case 1: ((uint8_t *)to)[i] = (uint8_t)value; break;
    case 2: ((uint16_t *)to)[i] = (uint16_t)value; break;
    case 4: ((uint32_t *)to)[i] = (uint32_t)value; break;
    default: ((uint64_t *)to)[i] = value;
    }
  }
}

const void *tn_stage_input(tn_call *call, size_t input, tn_dtype dtype, bool channels_first) {
  const tn_tensor *tensor = call->inputs[input];
  void *elements = tensor->data;
  size_t size = tn_dtype_sizes[dtype];
  if (tensor->dtype != dtype) {
    if (!(elements = tn_call_memory(call, tensor->count, size))) return NULL;
    if (dtype == TN_FLOAT32)
      convert_to_floats(elements, tensor);
    else
      convert_integers(elements, size, tensor);
  }
  if (!channels_first) return elements;
  void *moved = tn_call_memory(call, tensor->count, size);
  if (moved) move_channels(moved, elements, tensor, size, true);
  return moved;
}

void *tn_stage_output(tn_call *call, bool channels_first) {
  const tn_tensor *output = call->outputs[0];
  tn_dtype dtype = tn_working_dtype(output->dtype);
  if (dtype == output->dtype && !channels_first) return output->data;
  return tn_call_memory(call, output->count, tn_dtype_sizes[dtype]);
}

tn_status tn_unstage_output(tn_call *call, const void *staged, bool channels_first) {
  const tn_tensor *output = call->outputs[0];
  if (staged == output->data) return TN_OK;
  size_t size = tn_dtype_sizes[output->dtype];
  if (tn_working_dtype(output->dtype) != output->dtype) {
    const float *floats = staged;
    uint16_t *halves = channels_first ? tn_call_memory(call, output->count, size) : output->data;
    if (!halves) return tn_call_status(call);
    for (size_t i = 0; i < output->count; i++)
      halves[i] = output->dtype == TN_FLOAT16 ? tn_float_to_float16(floats[i]) : tn_float_to_bfloat16(floats[i]);
    staged = halves;
  }
  if (channels_first) move_channels(output->data, staged, output, size, false);
  return TN_OK;
}
