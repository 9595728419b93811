/* The rows of the pack. A decoder goes by a file's first bytes, since models feed DecodeJpeg with any format. */
#include "image.h"
#include <string.h>
#include <tenon/plugin.h>

enum { JPEG = 1, PNG = 2, GIF = 4, BMP = 8 };

typedef struct decoder {
  unsigned formats;
  const char *format_names;
  tn_frames frames;
} decoder;

static const struct {
  unsigned format;
  const char *magic;
  tn_status (*read)(tn_decoding *job);
} readers[] = {{JPEG, "\xff\xd8\xff", tn_read_jpeg},
               {PNG, "\x89PNG\r\n\x1a\n", tn_read_png},
               {GIF, "GIF8", tn_read_gif},
               {BMP, "BM", tn_read_bmp}};

tn_status tn_decoding_allocate(tn_decoding *job, int64_t frames, int64_t height, int64_t width, int channels) {
  const int64_t dims[] = {frames, height, width, channels};
  tn_shape shape = job->has_frame_axis ? (tn_shape){4, dims} : (tn_shape){3, dims + 1};
  if (!(job->pixels = tn_call_allocate(job->call, 0, shape))) return tn_call_status(job->call);
  job->count = (size_t)tn_dims_product(shape, 0, shape.rank);
  return TN_OK;
}

/* Stretches the samples to the output's type, where TensorFlow lets only PNG reach the top of uint16. It works in
 * place, so from the end. */
static void widen(const tn_decoding *job, tn_dtype dtype, bool is_png) {
  if (dtype == TN_UINT8 || (dtype == TN_UINT16 && job->is_deep)) return;
  for (size_t i = job->count; i-- > 0;) {
    uint16_t sample = job->is_deep ? (uint16_t)tn_little_endian(job->pixels + 2 * i, 2) : job->pixels[i];
    if (dtype == TN_UINT16)
      ((uint16_t *)job->pixels)[i] = (uint16_t)(sample * (is_png ? 257 : 256));
    else
      ((float *)job->pixels)[i] = (float)sample * (job->is_deep ? 1.f / 65535 : 1.f / 255);
  }
}

static tn_status run_decode(tn_call *call) {
  const decoder *kind = tn_call_user(call);
  const tn_string *file = tn_input_data(call, 0);
  bool expands = tn_call_bool(call, "expand_animations");
  for (size_t i = 0; i < TN_COUNT_OF(readers); i++) {
    size_t length = strlen(readers[i].magic);
    if (!(kind->formats & readers[i].format) || file->length < length ||
        memcmp(file->bytes, readers[i].magic, length) != 0)
      continue;
    tn_decoding job = {.call = call,
                       .bytes = (const uint8_t *)file->bytes,
                       .length = file->length,
                       .channels = (int)tn_call_int(call, "channels"),
                       .frames = expands && readers[i].format == GIF ? TN_ALL_FRAMES : kind->frames};
    job.has_frame_axis = job.frames == TN_ALL_FRAMES;
    if (kind->frames == TN_ALL_FRAMES) job.channels = 3;
    TN_TRY(readers[i].read(&job));
    widen(&job, tn_call_output_dtype(call, 0), readers[i].format == PNG);
    return TN_OK;
  }
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "contents, of %zu bytes, does not start as a %s file does",
                      file->length, kind->format_names);
}

static tn_status check_dct_method(tn_call *call) {
  TN_REQUIRE(call,
             !tn_call_string(call, "dct_method").length || tn_call_is(call, "dct_method", "INTEGER_FAST") ||
                 tn_call_is(call, "dct_method", "INTEGER_ACCURATE"),
             "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE");
  return TN_OK;
}

static tn_status check_decode(tn_call *call) {
  const decoder *kind = tn_call_user(call);
  int64_t channels = tn_call_int(call, "channels"),
          ratio = tn_call_attr(call, "ratio") ? tn_call_int(call, "ratio") : 1;
  TN_TRY(tn_require_rank(call, 0, 0));
  if (tn_input(call, 1)) TN_TRY(tn_require_shape(call, 1, TN_SHAPE(4)));
  TN_REQUIRE(call, channels >= 0 && channels <= 4 && channels != 2, "channels is %" PRId64 ", but must be 0, 1, 3 or 4",
             channels);
  TN_REQUIRE(call, ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8,
             "ratio is %" PRId64 ", but must be 1, 2, 4 or 8", ratio);
  TN_TRY(check_dct_method(call));
  if (tn_call_bool(call, "expand_animations")) return TN_OK;
  if (kind->frames == TN_ALL_FRAMES) return tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN, TN_UNKNOWN, 3));
  return tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN, channels ? channels : TN_UNKNOWN));
}

static tn_status check_jpeg_shape(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 0));
  return tn_call_set_shape(call, 0, TN_SHAPE(3));
}

static tn_status check_encode_jpeg(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 3));
  if (tn_input(call, 1)) TN_TRY(tn_require_rank(call, 1, 0));
  int64_t channels = tn_shape_dim(tn_input_shape(call, 0), 2);
  TN_REQUIRE(call,
             channels == TN_UNKNOWN || (channels == 1 && !tn_call_is(call, "format", "rgb")) ||
                 (channels == 3 && !tn_call_is(call, "format", "grayscale")),
             "the image has %" PRId64 " channels, but needs 1 for the format grayscale and 3 for rgb", channels);
  return tn_check_scalars(call);
}

static tn_status check_encode_png(tn_call *call) {
  tn_shape shape = tn_input_shape(call, 0);
  int64_t level = tn_call_int(call, "compression");
  TN_TRY(tn_require_ranks(call, 0, 3, TN_MAX_RANK));
  TN_REQUIRE(call, level >= -1 && level <= 9, "compression is %" PRId64 ", but must be from -1 to 9", level);
  TN_REQUIRE(call, tn_shape_dim(shape, -1) && tn_shape_dim(shape, -1) <= 4,
             "image has shape %s, but must have 1 to 4 channels", TN_SHAPE_TEXT(shape));
  return shape.rank < 0 ? TN_OK : tn_call_set_shape(call, 0, (tn_shape){shape.rank - 3, shape.dims});
}

#define DECODE_OP(name, inputs, type, attrs, ...)                                                                      \
  TN_OP_ROW(0, name, "contents: string" inputs, "image: " type, attrs, check_decode, run_decode,                       \
            .user = (void *)&(const decoder){__VA_ARGS__})

#define USUAL_FORMATS JPEG | PNG | GIF, "JPEG, PNG or GIF"
#define CHANNELS "channels: int = 0"
#define JPEG_ATTRS                                                                                                     \
  CHANNELS ", ratio: int = 1, fancy_upscaling: bool = true, try_recover_truncated: bool = false, "                     \
           "acceptable_fraction: float = 1, dct_method: string = ''"

static const tn_op_def ops[] = {
    DECODE_OP("DecodeJpeg", "", "uint8", JPEG_ATTRS, USUAL_FORMATS, TN_ONLY_FRAME),
    DECODE_OP("DecodeAndCropJpeg", ", crop_window: int32", "uint8", JPEG_ATTRS, JPEG, "JPEG", TN_ONLY_FRAME),
    DECODE_OP("DecodePng", "", "dtype", CHANNELS ", dtype: {uint8, uint16} = uint8", USUAL_FORMATS, TN_ONLY_FRAME),
    DECODE_OP("DecodeGif", "", "uint8", NULL, USUAL_FORMATS, TN_ALL_FRAMES),
    DECODE_OP("DecodeBmp", "", "uint8", CHANNELS, BMP, "BMP", TN_ONLY_FRAME),
    DECODE_OP("DecodeImage", "", "dtype",
              CHANNELS ", dtype: {uint8, uint16, float32} = uint8, expand_animations: bool = true",
              JPEG | PNG | GIF | BMP, "JPEG, PNG, GIF or BMP", TN_FIRST_FRAME),
    TN_OP_ROW(0, "ExtractJpegShape", "contents: string", "image_shape: output_type", "output_type: {indices} = int32",
              check_jpeg_shape, tn_extract_jpeg_shape),
    TN_OP_ROW(0, "EncodeJpeg", "image: uint8", "contents: string",
              "format: {'', 'grayscale', 'rgb'} = '', quality: int = 95, progressive: bool = false, "
              "optimize_size: bool = false, chroma_downsampling: bool = true, density_unit: {'in', 'cm'} = 'in', "
              "x_density: int = 300, y_density: int = 300, xmp_metadata: string = ''",
              check_encode_jpeg, tn_encode_jpeg),
    TN_OP_ROW(0, "EncodeJpegVariableQuality", "images: uint8, quality: int32", "contents: string", NULL,
              check_encode_jpeg, tn_encode_jpeg),
    TN_OP_ROW(0, "EncodePng", "image: T", "contents: string", "compression: int = -1, T: {uint8, uint16} = uint8",
              check_encode_png, tn_encode_png),
};

tn_status tn_register_image_ops(tn_scope *s) { return tn_pack_register(s, ops, TN_COUNT_OF(ops)); }
