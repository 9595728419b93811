/* PNG, through libpng. It reports by a long jump. */
#include "image.h"
#include <png.h>
#include <string.h>

typedef struct codec {
  tn_call *call;
  const char *verb;
  png_structp png;
  png_infop info;
  tn_status status;
  tn_string rest; /* of the file that is read */
  tn_blob *file;  /* that is written */
} codec;

static _Noreturn void fail(png_structp png, const char *cause) {
  codec *work = png_get_error_ptr(png);
  if (!work->status)
    work->status = tn_call_fail(work->call, TN_INVALID_ARGUMENT, "cannot %s the PNG file: %s", work->verb, cause);
  png_longjmp(png, 1);
}

/* Warnings are about chunks that do not change the pixels. */
static void ignore(png_structp png, const char *warning) {
  (void)png;
  (void)warning;
}

static void read_bytes(png_structp png, png_bytep to, size_t length) {
  codec *work = png_get_io_ptr(png);
  if (length > work->rest.length) png_error(png, "it is cut short");
  memcpy(to, work->rest.bytes, length);
  work->rest = (tn_string){work->rest.length - length, work->rest.bytes + length};
}

static void write_bytes(png_structp png, png_bytep from, size_t length) {
  codec *work = png_get_io_ptr(png);
  if ((work->status = tn_blob_append(work->call, work->file, from, length))) png_longjmp(png, 1);
}

static void flush_nothing(png_structp png) { (void)png; }

/* Has libpng give that many channels, in 8 bits or, if `is_deep`, in 16. */
static void convert(png_structp png, png_infop info, int channels, bool is_deep) {
  int type = png_get_color_type(png, info);
  if (type == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png);
  if (type == PNG_COLOR_TYPE_GRAY) png_set_expand_gray_1_2_4_to_8(png);
  if (channels % 2) {
    png_set_strip_alpha(png);
  } else if (png_get_valid(png, info, PNG_INFO_tRNS)) {
    png_set_tRNS_to_alpha(png);
  } else if (!(type & PNG_COLOR_MASK_ALPHA)) {
    /* As in TensorFlow, it is not stretched where the file has fewer than 8 bits. */
    png_set_add_alpha(png, (1u << png_get_bit_depth(png, info)) - 1, PNG_FILLER_AFTER);
  }
  if (channels < 3 && type & PNG_COLOR_MASK_COLOR) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, .299, .587);
  if (channels >= 3 && !(type & PNG_COLOR_MASK_COLOR)) png_set_gray_to_rgb(png);
  if (is_deep)
    png_set_swap(png);
  else
    png_set_strip_16(png);
}

static tn_status read_pixels(codec *work, tn_decoding *job) {
  png_structp png = work->png;
  png_set_read_fn(png, work, read_bytes);
  /* Texts and profiles would be inflated for nothing. */
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                              (png_const_bytep) "zTXt\0iTXt\0tEXt\0sPLT\0eXIf\0iCCP\0pCAL\0sCAL", 8);
  png_read_info(png, work->info);
  int channels = png_get_channels(png, work->info);
  if (png_get_color_type(png, work->info) == PNG_COLOR_TYPE_PALETTE)
    channels = png_get_valid(png, work->info, PNG_INFO_tRNS) ? 4 : 3;
  if (job->channels) channels = job->channels;
  size_t height = png_get_image_height(png, work->info), width = png_get_image_width(png, work->info);
  TN_TRY(tn_decoding_allocate(job, 1, (int64_t)height, (int64_t)width, channels));
  job->is_deep = png_get_bit_depth(png, work->info) == 16 && tn_call_output_dtype(job->call, 0) != TN_UINT8;
  convert(png, work->info, channels, job->is_deep);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, work->info);
  size_t row_bytes = width * (size_t)channels << job->is_deep;
  if (png_get_rowbytes(png, work->info) != row_bytes) png_error(png, "it cannot give that many channels");
  while (passes--)
    for (size_t y = 0; y < height; y++) {
      TN_TRY(tn_call_poll(job->call));
      png_read_row(png, job->pixels + y * row_bytes, NULL);
    }
  png_read_end(png, NULL);
  return TN_OK;
}

static tn_status write_pixels(codec *work, const uint8_t *pixels) {
  static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                              PNG_COLOR_TYPE_RGB_ALPHA};
  tn_shape shape = tn_input_shape(work->call, 0);
  const int64_t *dims = shape.dims + shape.rank - 3;
  int64_t size = (int64_t)tn_dtype_size(tn_tensor_dtype(tn_input(work->call, 0)));
  TN_REQUIRE(work->call, TN_MIN(dims[0], dims[1]) >= 1 && TN_MAX(dims[0], dims[1]) <= PNG_USER_WIDTH_MAX,
             "image has shape %s, but its height and width must be from 1 to %d", TN_SHAPE_TEXT(shape),
             PNG_USER_WIDTH_MAX);
  png_set_write_fn(work->png, work, write_bytes, flush_nothing);
  png_set_compression_level(work->png, (int)tn_call_int(work->call, "compression"));
  png_set_IHDR(work->png, work->info, (png_uint_32)dims[1], (png_uint_32)dims[0], 8 * (int)size, types[dims[2] - 1],
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(work->png, work->info);
  png_set_swap(work->png);
  for (int64_t y = 0; y < dims[0]; y++) {
    TN_TRY(tn_call_poll(work->call));
    png_write_row(work->png, pixels + y * dims[1] * dims[2] * size);
  }
  png_write_end(work->png, NULL);
  return TN_OK;
}

/* Reads for `job` if there is one, else writes `pixels`. */
static tn_status attempt(codec *work, tn_decoding *job, const uint8_t *pixels) {
  if (!work->png || !(work->info = png_create_info_struct(work->png)))
    return tn_call_fail(work->call, TN_OUT_OF_MEMORY, "out of memory for libpng");
  if (setjmp(png_jmpbuf(work->png))) return work->status;
  return job ? read_pixels(work, job) : write_pixels(work, pixels);
}

tn_status tn_read_png(tn_decoding *job) {
  codec work = {.call = job->call, .verb = "decode", .rest = {job->length, (const char *)job->bytes}};
  work.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &work, fail, ignore);
  tn_status status = attempt(&work, job, NULL);
  png_destroy_read_struct(&work.png, &work.info, NULL);
  return status;
}

tn_status tn_encode_png(tn_call *call) {
  tn_shape batch = tn_input_shape(call, 0);
  batch.rank -= 3;
  size_t count = (size_t)tn_dims_product(batch, 0, batch.rank);
  size_t bytes = tn_input_size(call, 0) * tn_dtype_size(tn_tensor_dtype(tn_input(call, 0)));
  tn_strings files = {0};
  for (size_t i = 0; i < count; i++) {
    codec work = {.call = call, .verb = "encode", .file = &files.text};
    work.png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &work, fail, ignore);
    tn_status status = attempt(&work, NULL, (const uint8_t *)tn_input_data(call, 0) + i * (bytes / count));
    png_destroy_write_struct(&work.png, &work.info);
    TN_TRY(status);
    TN_TRY(tn_strings_end(call, &files));
  }
  return tn_give_strings(call, 0, batch, &files);
}
