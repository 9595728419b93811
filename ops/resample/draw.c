/* Drawing the outlines of boxes into images. */
#include "ops/compose.h"
#include "ops/resample/ops.h"
#include <math.h>
#include <string.h>

static tn_status check_draw(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 4));
  tn_shape images = tn_input_shape(call, 0);
  int64_t depth = tn_shape_dim(images, 3);
  TN_REQUIRE(call, depth < 0 || depth == 1 || depth == 3 || depth == 4, "images must have 1, 3 or 4 channels");
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(tn_shape_dim(images, 0), TN_UNKNOWN, 4)));
  if (call->input_count > 2) TN_TRY(tn_require_rank(call, 2, 2));
  return tn_call_set_shape(call, 0, images);
}

/* An edge as a pixel, or as one just outside. */
static int64_t pixel_of(float edge, int64_t length) {
  return (int64_t)fmax(fmin(edge * (float)(length - 1), (double)length), -1);
}

static void outline(float *image, const int64_t *dims, const float *box, const float *colour) {
  int64_t top = pixel_of(box[0], dims[0]), left = pixel_of(box[1], dims[1]);
  int64_t bottom = pixel_of(box[2], dims[0]), right = pixel_of(box[3], dims[1]);
  for (int64_t y = TN_MAX(top, 0); y <= bottom && y < dims[0]; y++) {
    int64_t step = y == top || y == bottom ? 1 : TN_MAX(right - left, 1);
    for (int64_t x = left; x <= right; x += step)
      if (x >= 0 && x < dims[1]) memcpy(image + (y * dims[1] + x) * dims[2], colour, (size_t)dims[2] * sizeof *colour);
  }
}

static tn_status run_draw(tn_call *call) {
  static const float usual[][4] = {{1, 1, 0, 1},     {0, 0, 1, 1},   {1, 0, 0, 1},   {0, 1, 0, 1}, {0.5, 0, 0.5, 1},
                                   {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}};
  bool has_colours = call->input_count > 2 && tn_input_shape(call, 2).dims[0];
  const float *colours = has_colours ? tn_input_data(call, 2) : (const void *)usual, *boxes = tn_input_data(call, 1);
  const int64_t *dims = tn_input_shape(call, 0).dims, usual_dims[] = {dims[3] == 1 ? 1 : TN_COUNT_OF(usual), 4};
  const int64_t *table = has_colours ? tn_input_shape(call, 2).dims : usual_dims;
  TN_REQUIRE(call, table[1] >= dims[3], "a colour must have a value for each channel");
  const tn_tensor *given = tn_compose_cast(call, call->inputs[0], TN_FLOAT32);
  tn_tensor *drawn = given ? tn_compose_new(call, TN_FLOAT32, given->shape) : NULL;
  if (!drawn) return tn_call_status(call);
  memcpy(drawn->data, given->data, tn_tensor_bytes(given));
  int64_t count = tn_input_shape(call, 1).dims[1], pixels = dims[1] * dims[2] * dims[3];
  for (int64_t i = 0; pixels && i < dims[0] * count; i++) {
    TN_TRY(tn_call_poll(call));
    outline((float *)drawn->data + i / count * pixels, dims + 1, boxes + 4 * i,
            colours + i % count % table[0] * table[1]);
  }
  return tn_compose_give(call, 0, tn_compose_cast(call, drawn, call->inputs[0]->dtype));
}

#define DRAW_OP(name, inputs)                                                                                          \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, "images: T, boxes: float32" inputs, "output: T",                                \
            "T: {float32, float16} = float32", check_draw, run_draw)

static const tn_op_def ops[] = {DRAW_OP("DrawBoundingBoxes", ""), DRAW_OP("DrawBoundingBoxesV2", ", colors: float32")};

tn_status tn_register_draw_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
