/* The image pack. */
#include "tests/support/support.h"
#include <string.h>

#define CORPUS "tests/fuzz/corpus/image/"

static tn_status load_pack(void) { return tn_plugin_load(s, BUILD_DIR "/libtenon_image.so"); }

static void open_with_pack(void) {
  open_context();
  assert_ok(load_pack());
}

TestSuite(image, .init = open_with_pack, .fini = close_context, .timeout = 120);

static tn_tensor *file_of(tn_string bytes) { return tn_tensor_copy(s, TN_STRING, TN_SCALAR, &bytes); }
static tn_string bytes_of(const tn_tensor *file) { return *(const tn_string *)tn_tensor_data(file); }
static tn_tensor *apply(const char *op_type, tn_tensor *input) {
  return tn_op_apply(s, op_type, TN_LIST(input), TN_NO_ATTRS);
}

/* Smooth, and far enough from zero that a relative tolerance holds a lossy copy. */
static tn_tensor *slope(int64_t top, int64_t left, int64_t height, int64_t width) {
  uint8_t pixels[32 * 32 * 3];
  for (int64_t i = 0; i < height * width * 3; i++)
    pixels[i] = (uint8_t)(100 + top + i / 3 / width + 2 * (left + i / 3 % width) + 20 * (i % 3));
  return tn_tensor_copy(s, TN_UINT8, TN_SHAPE(height, width, 3), pixels);
}

Test(image, png_keeps_every_sample) {
  for (int64_t channels = 1; channels <= 4; channels++)
    for (int is_deep = 0; is_deep < 2; is_deep++) {
      tn_dtype dtype = is_deep ? TN_UINT16 : TN_UINT8;
      tn_tensor *image = random_tensor(dtype, TN_SHAPE(5, 7, channels), 0, is_deep ? 65535 : 255);
      assert_same(
          tn_op_apply(s, "DecodePng", TN_LIST(apply("EncodePng", image)), TN_ATTRS(tn_attr_type("dtype", dtype))),
          image);
    }
  assert_shape(apply("EncodePng", tn_tensor_copy(s, TN_UINT8, TN_SHAPE(2, 3, 3, 1), NULL)), "[2]");
}

Test(image, channels_and_types_are_converted) {
  tn_tensor *file = apply("EncodePng", tensor_of(TN_UINT8, TN_SHAPE(1, 1, 1), 51));
  assert_close(tn_op_apply(s, "DecodeImage", TN_LIST(file),
                           TN_ATTRS(tn_attr_int("channels", 4), tn_attr_type("dtype", TN_FLOAT32))),
               tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 4), .2, .2, .2, 1), 1e-6);
  assert_same(apply("DecodeJpeg", file), tensor_of(TN_UINT8, TN_SHAPE(1, 1, 1), 51));
  assert_same(tn_op_apply(s, "DecodePng", TN_LIST(file), TN_ATTRS(tn_attr_type("dtype", TN_UINT16))),
              tensor_of(TN_UINT16, TN_SHAPE(1, 1, 1), 51 * 257));
}

Test(image, jpeg_is_close_and_can_be_cropped_or_shrunk) {
  tn_tensor *image = slope(0, 0, 24, 32),
            *file = tn_op_apply(s, "EncodeJpeg", TN_LIST(image), TN_ATTRS(tn_attr_bool("progressive", true)));
  assert_close(apply("DecodeJpeg", file), image, .04);
  assert_same(apply("ExtractJpegShape", file), tensor_of(TN_INT32, TN_SHAPE(3), 24, 32, 3));
  assert_shape(
      tn_op_apply(s, "DecodeJpeg", TN_LIST(file), TN_ATTRS(tn_attr_int("ratio", 4), tn_attr_int("channels", 1))),
      "[6, 8, 1]");
  file = tn_op_apply(s, "EncodeJpegVariableQuality", TN_LIST(image, tn_tensor_scalar(s, TN_INT32, 100)), TN_NO_ATTRS);
  assert_close(
      tn_op_apply(s, "DecodeAndCropJpeg", TN_LIST(file, tensor_of(TN_INT32, TN_SHAPE(4), 9, 21, 5, 6)), TN_NO_ATTRS),
      slope(9, 21, 5, 6), .04);
  assert_error(
      !tn_op_apply(s, "DecodeAndCropJpeg", TN_LIST(file, tensor_of(TN_INT32, TN_SHAPE(4), 9, 21, 5, 12)), TN_NO_ATTRS),
      "crop_window", "width of 32");
}

Test(image, bmp_rows_go_up_and_gif_frames_pile_up) {
  assert_same(apply("DecodeBmp", file_of(read_file(CORPUS "plain.bmp"))),
              tensor_of(TN_UINT8, TN_SHAPE(2, 1, 3), 6, 5, 4, 3, 2, 1));
  tn_tensor *file = file_of(read_file(CORPUS "two_frames.gif"));
  assert_same(apply("DecodeGif", file), tensor_of(TN_UINT8, TN_SHAPE(2, 2, 2, 3), 4, 5, 6, 4, 5, 6, 4, 5, 6, 7, 8, 9, 4,
                                                  5, 6, 4, 5, 6, 10, 11, 12, 7, 8, 9));
  assert_error(!apply("DecodePng", file), "2 frames");
  cr_assert_eq(
      tn_tensor_number(tn_op_apply(s, "DecodeImage", TN_LIST(file), TN_ATTRS(tn_attr_type("dtype", TN_UINT16))), 0),
      4 * 256);
}

Test(image, a_file_that_is_cut_short_is_refused) {
  static const char *const files[][2] = {{CORPUS "colour.jpg", "JPEG"},
                                         {CORPUS "progressive.jpg", "JPEG"},
                                         {CORPUS "palette.png", "PNG"},
                                         {CORPUS "plain.bmp", "BMP"},
                                         {CORPUS "two_frames.gif", "GIF"}};
  for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
    tn_string whole = read_file(files[i][0]);
    assert_made(apply("DecodeImage", file_of(whole)));
    for (size_t length = 0; length + 2 < whole.length; length += 3)
      assert_error(!apply("DecodeImage", file_of((tn_string){length, whole.bytes})), files[i][1]);
  }
  tn_string cut = read_file(CORPUS "colour.jpg");
  cut.length -= 200;
  assert_shape(
      tn_op_apply(s, "DecodeJpeg", TN_LIST(file_of(cut)), TN_ATTRS(tn_attr_bool("try_recover_truncated", true))),
      "[37, 45, 3]");
}

Test(image, the_command_prints_nothing_but_the_cause) {
  static const char model[] =
      "node { name: 'x' op: 'Const' attr { key: 'dtype' value { type: DT_STRING } } attr { key: 'value'"
      " value { tensor { dtype: DT_STRING string_val: '\\377\\330\\377\\1junk' } } } }"
      "node { name: 'photo' op: 'DecodeJpeg' input: 'x' }";
  write_file(scratch_path("model.pbtxt"), model, strlen(model));
  command_result result = run_command(BUILD_DIR "/tenon run %s", scratch_path("model.pbtxt"));
  cr_assert(result.status == 1 && strstr(result.err, "'photo'") && strstr(result.err, "Premature end"), "%s",
            result.err);
  cr_assert_eq(strchr(result.err, '\n')[1], 0, "%s", result.err);
}

Test(image, one_that_claims_too_much_is_refused_from_its_header) {
  reopen_context((tn_context_options){.max_bytes = 1 << 20});
  assert_ok(load_pack());
  tn_string file = read_file(CORPUS "colour.jpg");
  char *frame = memmem(file.bytes, file.length, "\xff\xc0", 2);
  frame[5] = frame[7] = 0x7f;
  assert_error(!apply("DecodeJpeg", file_of(file)), "max_bytes");
  tn_tensor *black = apply("EncodePng", tn_tensor_copy(s, TN_UINT8, TN_SHAPE(1000, 1000, 1), NULL));
  assert_error(!tn_op_apply(s, "DecodePng", TN_LIST(file_of((tn_string){60, bytes_of(black).bytes})),
                            TN_ATTRS(tn_attr_int("channels", 3))),
               "max_bytes");
}

static tn_status through_both_formats(void) {
  if (load_pack()) return tn_error_code(s);
  tn_tensor *image =
      apply("DecodePng", apply("EncodePng", apply("DecodeJpeg", apply("EncodeJpeg", slope(0, 0, 24, 32)))));
  if (!image) return tn_error_code(s);
  assert_shape(image, "[24, 32, 3]");
  return TN_OK;
}

Test(image, every_allocation_may_fail) { cr_assert_gt(fail_each_allocation(through_both_formats), 0); }
