/* WAV and image files: whatever is decoded stays the same through a lossless encoding. */
#include "ops/image/image.h"
#include "tests/fuzz/fuzz.h"

static tn_tensor *file_of(tn_scope *s, const uint8_t *bytes, size_t length) {
  return tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){length, (const char *)bytes});
}

static void decode_again(tn_scope *s, const char *op_type, tn_tensor *file, const tn_tensor *expected) {
  if (!went_well(s, file)) return;
  const tn_tensor *again = tn_op_apply(s, op_type, TN_LIST(file), TN_NO_ATTRS);
  require(again ? tensors_agree(again, expected) : met_limit(s), "it does not decode again: %s", tn_error_message(s));
}

static void try_op(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs) {
  const tn_tensor *result = tn_op_apply(s, op_type, inputs, attrs);
  if (went_well(s, result)) touch_tensor(result);
}

void fuzz_wav(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_tensor *file = file_of(s, bytes, length), *sound[2];
  if (!went_well(s, tn_op_call(s, "DecodeWav", TN_LIST(file), TN_NO_ATTRS, 2, sound) == TN_OK)) return;
  decode_again(s, "DecodeWav", tn_op_apply(s, "EncodeWav", (tn_list){2, sound}, TN_NO_ATTRS), sound[0]);
  dice d = dice_from(bytes, length);
  int64_t channels = roll_between(&d, -1, 3), samples = roll_between(&d, -1, 40);
  try_op(s, "DecodeWav", TN_LIST(file),
         TN_ATTRS(tn_attr_int("desired_channels", channels), tn_attr_int("desired_samples", samples)));
}

void require_image_ops(tn_scope *s) { require(tn_register_image_ops(s) == TN_OK, "%s", tn_error_message(s)); }

void fuzz_image(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_tensor *file = file_of(s, bytes, length);
  tn_tensor *image = tn_op_apply(s, "DecodeImage", TN_LIST(file), TN_ATTRS(tn_attr_bool("expand_animations", false)));
  if (went_well(s, image))
    decode_again(s, "DecodePng", tn_op_apply(s, "EncodePng", TN_LIST(image), TN_NO_ATTRS), image);
  dice d = dice_from(bytes, length);
  tn_attr channels = tn_attr_int("channels", ONE_OF(&d, int, 0, 1, 3, 4));
  try_op(s, "DecodeImage", TN_LIST(file),
         TN_ATTRS(channels, tn_attr_type("dtype", ONE_OF(&d, tn_dtype, TN_UINT8, TN_UINT16, TN_FLOAT32))));
  try_op(s, "ExtractJpegShape", TN_LIST(file), TN_NO_ATTRS);
  int32_t window[4];
  for (int i = 0; i < 4; i++) window[i] = (int32_t)roll(&d, 12);
  tn_attr ratio = tn_attr_int("ratio", 1 << roll(&d, 4));
  try_op(s, "DecodeAndCropJpeg", TN_LIST(file, tn_tensor_copy(s, TN_INT32, TN_SHAPE(4), window)),
         TN_ATTRS(channels, ratio, tn_attr_bool("try_recover_truncated", one_in(&d, 2)),
                  tn_attr_float("acceptable_fraction", .5)));
}
