#include "tests/support/support.h"
#include <math.h>

TENON_SUITE(images);

#define floats(shape, ...) tensor_of(TN_FLOAT32, shape, __VA_ARGS__)

static tn_tensor *size_of(double height, double width) { return tensor_of(TN_INT32, TN_SHAPE(2), height, width); }
static tn_tensor *scalar(double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }
static tn_tensor *nine(tn_dtype dtype) { return tensor_of(dtype, TN_SHAPE(1, 3, 3, 1), 1, 2, 3, 4, 5, 6, 7, 8, 9); }

Test(images, area_averages_what_an_output_covers) {
  assert_close(tn_op_apply(s, "ResizeArea", TN_LIST(nine(TN_UINT8), size_of(1, 2)), TN_NO_ATTRS),
               floats(TN_SHAPE(1, 1, 2, 1), 13. / 3, 17. / 3), 1e-6);
}

Test(images, a_position_is_rounded_once) {
  /* Output 3 lies a hair past input 0, so it sees the infinity. */
  tn_tensor *wide = tn_op_apply(s, "ResizeBilinear", TN_LIST(floats(TN_SHAPE(1, 2, 1, 1), 1, INFINITY), size_of(14, 1)),
                                TN_ATTRS(tn_attr_bool("half_pixel_centers", true)));
  cr_assert_eq(tn_tensor_number(wide, 2), 1);
  cr_assert_not(isfinite(tn_tensor_number(wide, 3)));
}

Test(images, bicubic_has_both_of_its_kernels) {
  tn_tensor *spike = floats(TN_SHAPE(1, 1, 4, 1), 0, 32, 0, 0);
  assert_same(tn_op_apply(s, "ResizeBicubic", TN_LIST(spike, size_of(1, 8)), TN_NO_ATTRS),
              floats(TN_SHAPE(1, 1, 8, 1), 0, 19, 32, 19, 0, -3, 0, 0));
  assert_close(tn_op_apply(s, "ResizeBicubic", TN_LIST(spike, size_of(1, 2)),
                           TN_ATTRS(tn_attr_bool("half_pixel_centers", true))),
               floats(TN_SHAPE(1, 1, 2, 1), 32. * 9 / 17, -32. / 17), 1e-6);
}

static tn_tensor *scale_by(tn_tensor *images, double scale, double shift, const char *kernel, bool antialiases) {
  const int64_t *dims = tn_tensor_shape(images).dims;
  return tn_op_apply(s, "ScaleAndTranslate",
                     TN_LIST(images, size_of(ceil((double)dims[1] * scale), (double)dims[2] * scale),
                             floats(TN_SHAPE(2), scale, scale), floats(TN_SHAPE(2), 0, shift)),
                     TN_ATTRS(tn_attr_string("kernel_type", kernel), tn_attr_bool("antialias", antialiases)));
}

Test(images, each_filter_has_its_shape) {
  /* What is left of a spike half a pixel away: the weight at 0.5 over twice the sum of those at 0.5, 1.5 and so on. */
  static const struct {
    const char *name;
    double share;
  } filters[] = {{"lanczos1", .5}, {"lanczos3", .611413}, {"lanczos5", .626986}, {"gaussian", .5},
                 {"box", .5},      {"triangle", .5},      {"keyscubic", .5625},  {"mitchellcubic", .534722}};
  tn_tensor *spike = floats(TN_SHAPE(1, 1, 12, 1), 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0);
  for (size_t i = 0; i < sizeof filters / sizeof *filters; i++)
    cr_assert_float_eq(tn_tensor_number(scale_by(spike, 1, .5, filters[i].name, true), 6), filters[i].share, 1e-5, "%s",
                       filters[i].name);
  assert_error(!scale_by(spike, 1, 0, "sinc", true), "kernel_type");
}

Test(images, filters_agree_with_the_plain_resizes_on_every_level) {
  for (tn_vectors level = TN_VECTORS_PORTABLE; level <= TN_VECTORS_AVX512; level++) {
    reopen_context((tn_context_options){.vectors = level, .threads = 3});
    for (int64_t channels = 1; channels < 30; channels += channels < 4 ? 1 : 19) {
      tn_tensor *images = random_tensor(TN_FLOAT32, TN_SHAPE(2, 32, 48, channels), 0, 1);
      assert_close(scale_by(images, .25, 0, "box", true),
                   tn_op_apply(s, "ResizeArea", TN_LIST(images, size_of(8, 12)), TN_NO_ATTRS), 1e-6);
      assert_close(scale_by(images, 2, 0, "triangle", false),
                   tn_op_apply(s, "ResizeBilinear", TN_LIST(images, size_of(64, 96)),
                               TN_ATTRS(tn_attr_bool("half_pixel_centers", true))),
                   1e-6);
    }
  }
}

Test(images, crops_are_resized_flipped_and_filled) {
  tn_tensor *boxes = floats(TN_SHAPE(2, 4), .25, 1, .75, 0, .5, .5, 1, 1.5), *size = size_of(2, 2);
  assert_same(tn_op_apply(s, "CropAndResize", TN_LIST(nine(TN_INT16), boxes, size_of(0, 0), size),
                          TN_ATTRS(tn_attr_float("extrapolation_value", -1))),
              floats(TN_SHAPE(2, 2, 2, 1), 4.5, 2.5, 7.5, 5.5, 5, -1, 8, -1));
  assert_same(tn_op_apply(s, "CropAndResize", TN_LIST(nine(TN_INT16), boxes, size_of(0, 0), size),
                          TN_ATTRS(tn_attr_string("method", "nearest"))),
              floats(TN_SHAPE(2, 2, 2, 1), 6, 4, 9, 7, 5, 0, 8, 0));
  assert_error(!tn_op_apply(s, "CropAndResize", TN_LIST(nine(TN_INT16), boxes, size_of(0, 1), size), TN_NO_ATTRS),
               "box_ind[1] is 1");
}

Test(images, glimpses_start_where_their_version_says) {
  tn_list inputs = TN_LIST(nine(TN_FLOAT32), size_of(2, 2), floats(TN_SHAPE(1, 2), 1, 2));
  tn_attrs attrs = TN_ATTRS(tn_attr_bool("centered", false), tn_attr_bool("normalized", false),
                            tn_attr_bool("uniform_noise", false), tn_attr_string("noise", "zero"));
  assert_same(tn_op_apply(s, "ExtractGlimpse", inputs, attrs), floats(TN_SHAPE(1, 2, 2, 1), 2, 3, 5, 6));
  assert_same(tn_op_apply(s, "ExtractGlimpseV2", inputs, attrs), floats(TN_SHAPE(1, 2, 2, 1), 6, 0, 9, 0));
  double noise = tn_tensor_number(tn_op_apply(s, "ExtractGlimpseV2", inputs, (tn_attrs){2, attrs.items}), 1);
  cr_assert(noise >= 1 && noise <= 9);
}

Test(images, a_warp_fills_in_four_ways) {
  tn_tensor *shift = floats(TN_SHAPE(1, 8), 1, 0, -2, 0, 1, 0, 0, 0);
  static const struct {
    const char *mode;
    double row[3];
  } fills[] = {{"CONSTANT", {7, 7, 1}}, {"REFLECT", {2, 1, 1}}, {"WRAP", {3, 3, 1}}, {"NEAREST", {1, 1, 1}}};
  for (size_t i = 0; i < 4; i++)
    assert_same(
        tn_op_apply(s, "ImageProjectiveTransformV3", TN_LIST(nine(TN_UINT8), shift, size_of(1, 3), scalar(7)),
                    TN_ATTRS(tn_attr_string("interpolation", "NEAREST"), tn_attr_string("fill_mode", fills[i].mode))),
        tensor_from(TN_UINT8, TN_SHAPE(1, 1, 3, 1), fills[i].row));
  assert_same(tn_op_apply(s, "ImageProjectiveTransformV2",
                          TN_LIST(nine(TN_FLOAT64), floats(TN_SHAPE(1, 8), 1, 0, .5, 0, 1, .5, 0, 0), size_of(1, 3)),
                          TN_ATTRS(tn_attr_string("interpolation", "BILINEAR"))),
              tensor_of(TN_FLOAT64, TN_SHAPE(1, 1, 3, 1), 3, 4, 2.25));
}

Test(images, patches_are_padded_and_dilated) {
  tn_shape ones = TN_SHAPE(1, 1, 1, 1), twos = TN_SHAPE(1, 2, 2, 1);
  assert_same(tn_op_apply(s, "ExtractImagePatches", TN_LIST(nine(TN_INT8)),
                          TN_ATTRS(tn_attr_ints("ksizes", twos), tn_attr_ints("strides", twos),
                                   tn_attr_ints("rates", ones), tn_attr_string("padding", "SAME"))),
              tensor_of(TN_INT8, TN_SHAPE(1, 2, 2, 4), 1, 2, 4, 5, 3, 0, 6, 0, 7, 8, 0, 0, 9, 0, 0, 0));
  assert_same(
      tn_op_apply(s, "ExtractVolumePatches", TN_LIST(floats(TN_SHAPE(1, 2, 1, 2, 1), 1, 2, 3, 4)),
                  TN_ATTRS(tn_attr_ints("ksizes", TN_SHAPE(1, 2, 1, 1, 1)),
                           tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1, 1)), tn_attr_string("padding", "VALID"))),
      floats(TN_SHAPE(1, 1, 1, 2, 2), 1, 3, 2, 4));
  static const tn_dtype dtypes[] = {TN_FLOAT16, TN_FLOAT64, TN_INT8,   TN_INT16,  TN_INT32,
                                    TN_INT64,   TN_UINT8,   TN_UINT16, TN_UINT32, TN_UINT64};
  for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
    assert_same(tn_op_apply(s, "Dilation2D",
                            TN_LIST(nine(dtypes[i]), tensor_of(dtypes[i], TN_SHAPE(2, 2, 1), 1, 9, 0, 1)),
                            TN_ATTRS(tn_attr_ints("strides", ones), tn_attr_ints("rates", twos),
                                     tn_attr_string("padding", "VALID"))),
                tensor_of(dtypes[i], TN_SHAPE(1, 1, 1, 1), 12));
}

Test(images, colours_are_converted_and_adjusted) {
  tn_shape shape = TN_SHAPE(1, 2, 3);
  tn_tensor *rgb = floats(shape, 1, .5, 0, .25, .25, .5), *hsv = floats(shape, 1. / 12, 1, 1, 2. / 3, .5, .5);
  assert_close(tn_op_apply(s, "RGBToHSV", TN_LIST(rgb), TN_NO_ATTRS), hsv, 1e-6);
  assert_close(tn_op_apply(s, "HSVToRGB", TN_LIST(hsv), TN_NO_ATTRS), rgb, 1e-6);
  assert_close(tn_op_apply(s, "AdjustHue", TN_LIST(rgb, scalar(-.5)), TN_NO_ATTRS),
               floats(shape, 0, .5, 1, .5, .5, .25), 1e-6);
  assert_close(tn_op_apply(s, "AdjustSaturation", TN_LIST(rgb, scalar(3)), TN_NO_ATTRS),
               floats(shape, 1, .5, 0, 0, 0, .5), 1e-6);
  assert_same(tn_op_apply(s, "AdjustContrastv2", TN_LIST(rgb, scalar(3)), TN_NO_ATTRS),
              floats(shape, 1.75, .75, -.5, -.5, 0, 1));
  assert_same(tn_op_apply(s, "AdjustContrast", TN_LIST(rgb, scalar(3), scalar(0), scalar(1)), TN_NO_ATTRS),
              floats(shape, 1, .75, 0, 0, 0, 1));
  assert_error(!tn_op_apply(s, "RGBToHSV", TN_LIST(nine(TN_FLOAT32)), TN_NO_ATTRS), "3 channels");
}

static tn_status work_on_images(void) {
  tn_tensor *images = tn_tensor_copy(s, TN_UINT8, TN_SHAPE(1, 40, 40, 3), NULL);
  tn_tensor *size = tn_tensor_copy(s, TN_INT32, TN_SHAPE(2), (int32_t[]){3, 900});
  tn_tensor *shift = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 8), NULL);
  images = tn_op_apply(s, "ImageProjectiveTransformV2", TN_LIST(images, shift, size),
                       TN_ATTRS(tn_attr_string("interpolation", "BILINEAR")));
  images = tn_op_apply(s, "ResizeBicubic", TN_LIST(images, size), TN_NO_ATTRS);
  images = tn_op_apply(s, "CropAndResize",
                       TN_LIST(images, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 4), NULL),
                               tn_tensor_copy(s, TN_INT32, TN_SHAPE(1), NULL), size),
                       TN_NO_ATTRS);
  if (!images) return tn_error_code(s);
  assert_shape(images, "[1, 3, 900, 3]");
  return TN_OK;
}

Test(images, every_allocation_may_fail) { cr_assert_gt(fail_each_allocation(work_on_images), 0); }
