#include "tests/support/literals.h"

TENON_SUITE(images);

#define RESIZED(x, axes, amounts) TN_LIST(x, axes, amounts, FLOAT32S("[0.25]"), FLOAT32S("[1.25]"))
#define BY(x, axes, scales) RESIZED(x, INT64S(axes), FLOAT32S(scales))
#define TO(x, axes, sizes) RESIZED(x, INT64S(axes), INT64S(sizes))
#define MODE(name) tn_attr_string("mode", name)
#define PLACING(name) tn_attr_string("coordinate_transformation_mode", name)

SweptTest(images, resize_places_its_outputs_as_told) {
  tn_tensor *ramp = FLOAT32S("[0, 8, 16]");
  GIVES("OnnxResize", BY(ramp, "[0]", "[2]"), TN_ATTRS(MODE("linear")), FLOAT32S("[0, 2, 6, 10, 14, 16]"));
  GIVES("OnnxResize", BY(ramp, "[-1]", "[2]"), TN_ATTRS(MODE("linear"), PLACING("asymmetric")),
        FLOAT32S("[0, 4, 8, 12, 16, 16]"));
  GIVES("OnnxResize", BY(ramp, "[0]", "[0.5]"), TN_ATTRS(MODE("linear"), PLACING("half_pixel_symmetric")),
        FLOAT32S("[8]"));
  GIVES("OnnxResize", TO(ramp, "[0]", "[1]"), TN_ATTRS(MODE("linear"), PLACING("pytorch_half_pixel")), FLOAT32S("[0]"));
  GIVES("OnnxResize", TO(ramp, "[0]", "[5]"), TN_ATTRS(MODE("cubic"), PLACING("align_corners")),
        FLOAT32S("[0, 3.25, 8, 12.75, 16]"));
  GIVES("OnnxResize", TO(ramp, "[0]", "[3]"),
        TN_ATTRS(MODE("linear"), PLACING("tf_crop_and_resize"), tn_attr_float("extrapolation_value", -1)),
        FLOAT32S("[4, 12, -1]"));
  GIVES("OnnxResize", BY(FLOAT32S("[8, 0, 0, 16]"), "[0]", "[0.5]"),
        TN_ATTRS(MODE("linear"), tn_attr_bool("antialias", true)), FLOAT32S("[4, 8]"));
  static const char *const roundings[][2] = {{"round_prefer_floor", "[1, 1, 2, 2]"},
                                             {"round_prefer_ceil", "[1, 2, 2, 2]"},
                                             {"floor", "[1, 1, 2, 2]"},
                                             {"ceil", "[1, 2, 2, 2]"}};
  for (size_t i = 0; i < TN_COUNT_OF(roundings); i++)
    GIVES("OnnxResize", BY(INT64S("[1, 2]"), "[0]", "[2]"),
          TN_ATTRS(PLACING("asymmetric"), tn_attr_string("nearest_mode", roundings[i][0])), INT64S(roundings[i][1]));
  GIVES("OnnxResize", TO(INT32S("[[1, 2]]"), "[0, 1]", "[2, 9]"),
        TN_ATTRS(tn_attr_string("keep_aspect_ratio_policy", "not_larger")), INT32S("[[1, 1, 2, 2], [1, 1, 2, 2]]"));
  return TN_OK;
}

Test(images, resizing_several_axes_is_resizing_each_in_turn) {
  static const char *const modes[] = {"nearest", "linear", "cubic"};
  for (int round = 0; round < 60; round++) {
    tn_attrs attrs = TN_ATTRS(MODE(modes[round % 3]), tn_attr_bool("antialias", round % 2));
    tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(2, 3, 3, 3), -1, 1), *expected = x;
    tn_tensor *sizes = random_tensor(TN_INT64, TN_SHAPE(4), 1, 6);
    for (size_t i = 0; i < 4; i++)
      expected = tn_op_apply(s, "OnnxResize",
                             RESIZED(expected, tensor_of(TN_INT64, TN_SHAPE(1), (double)i),
                                     tensor_of(TN_INT64, TN_SHAPE(1), tn_tensor_number(sizes, i))),
                             attrs);
    assert_close(tn_op_apply(s, "OnnxResize", RESIZED(x, INT64S("[0, 1, 2, 3]"), sizes), attrs), expected, 1e-5);
  }
}

static tn_status resize_channels_first(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = tn_op_apply(scope, "Transpose", TN_LIST(inputs.items[0], INT32S("[0, 3, 1, 2]")), TN_NO_ATTRS);
  x = tn_op_apply(scope, "OnnxResize", BY(x, "[0, 1, 2, -1]", "[1, 1, 2, 1.5]"), TN_ATTRS(MODE("linear")));
  return tn_op_call(scope, "Transpose", TN_LIST(x, INT32S("[0, 2, 3, 1]")), TN_NO_ATTRS, 1, outputs);
}

Test(images, resize_follows_the_layout_pass) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(2, 3, 4, 5), -1, 1), *eager, *planned;
  assert_ok(resize_channels_first(s, TN_LIST(x), &eager, NULL));
  tn_graph *graph = tn_graph_trace(s, "resize", resize_channels_first, NULL,
                                   TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL)), 1);
  assert_ok(tn_graph_call(s, graph, TN_LIST(x), 1, &planned));
  assert_shape(planned, "[2, 6, 6, 5]");
  assert_close(planned, eager, 1e-6);
}

SweptTest(images, a_grid_samples_within_and_outside) {
  tn_tensor *x = FLOAT32S("[[[[1], [2], [4]], [[3], [6], [12]]]]"),
            *grid = FLOAT32S("[[[[0.5, 0], [1.5, -1], [-9, 1]]]]");
  tn_attr corners = tn_attr_bool("align_corners", true);
  GIVES("OnnxGridSample", TN_LIST(x, grid), TN_ATTRS(corners), FLOAT32S("[[[[6], [2], [0]]]]"));
  GIVES("OnnxGridSample", TN_LIST(x, grid), TN_ATTRS(corners, tn_attr_string("padding_mode", "border")),
        FLOAT32S("[[[[6], [4], [3]]]]"));
  GIVES("OnnxGridSample", TN_LIST(x, grid), TN_ATTRS(corners, tn_attr_string("padding_mode", "reflection")),
        FLOAT32S("[[[[6], [3], [3]]]]"));
  GIVES("OnnxGridSample", TN_LIST(x, grid), TN_ATTRS(corners, MODE("nearest")), FLOAT32S("[[[[4], [4], [0]]]]"));
  GIVES("OnnxGridSample", TN_LIST(FLOAT32S("[[[32], [64]]]"), FLOAT32S("[[[0], [nan], [inf]]]")),
        TN_ATTRS(MODE("cubic")), FLOAT32S("[[[57], [0], [0]]]"));
  return TN_OK;
}

SweptTest(images, regions_are_pooled) {
  tn_list inputs = TN_LIST(FLOAT32S("[[[[0], [0]], [[0], [0]]], [[[1], [2]], [[3], [6]]]]"),
                           FLOAT32S("[[0, 0, 2, 2], [9, 9, 9, 9]]"), INT64S("[1, 1]"));
  GIVES("OnnxRoiAlign", inputs, TN_ATTRS(tn_attr_int("output_width", 2)), FLOAT32S("[[[[2], [4]]], [[[0], [0]]]]"));
  GIVES("OnnxRoiAlign", inputs, TN_ATTRS(MODE("max")), FLOAT32S("[[[[6]]], [[[0]]]]"));
  return TN_OK;
}

SweptTest(images, boxes_are_suppressed_class_by_class) {
  GIVES("OnnxNonMaxSuppression",
        TN_LIST(FLOAT32S("[[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]]"), FLOAT32S("[[[3, 2, 1], [1, 2, 0]]]"),
                INT64S("9"), FLOAT32S("0.5"), FLOAT32S("0")),
        TN_NO_ATTRS, INT64S("[[0, 0, 0], [0, 0, 2], [0, 1, 1]]"));
  return TN_OK;
}

Test(images, bad_inputs_are_named) {
  tn_tensor *x = FLOAT32S("[[[[1]]]]");
  assert_error(!tn_op_apply(s, "OnnxResize", BY(x, "[0]", "[0]"), TN_NO_ATTRS), "must be positive");
  assert_error(!tn_op_apply(s, "OnnxResize", BY(x, "[0]", "[inf]"), TN_NO_ATTRS), "makes no size");
  assert_error(!tn_op_apply(s, "OnnxResize", BY(x, "[0, -4]", "[2, 2]"), TN_NO_ATTRS), "twice");
  assert_error(!tn_op_apply(s, "OnnxResize", BY(x, "[0, 1]", "[2]"), TN_NO_ATTRS), "amounts", "[2]");
  assert_error(!tn_op_apply(s, "OnnxResize", TO(FLOAT32S("[]"), "[0]", "[2]"), TN_NO_ATTRS), "empty axis");
  assert_error(!tn_op_apply(s, "OnnxGridSample", TN_LIST(x, x), TN_NO_ATTRS), "does not fit");
  assert_error(!tn_op_apply(s, "OnnxRoiAlign", TN_LIST(x, FLOAT32S("[[0, 0, 1, 1]]"), INT64S("[1]")), TN_NO_ATTRS),
               "batch_indices holds 1");
  assert_error(!tn_op_apply(s, "OnnxRoiAlign", TN_LIST(x, FLOAT32S("[[0, 0, 1e9, 1]]"), INT64S("[0]")), TN_NO_ATTRS),
               "samples");
}
