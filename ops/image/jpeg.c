/* JPEG, through libjpeg. It reports by a long jump, and all that it must free is left to the end of the call. */
#include "image.h"
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum { MOST_SCANS = 1000, CHUNK_BYTES = 16 * 1024 };

typedef struct codec {
  union {
    struct jpeg_common_struct common;
    struct jpeg_decompress_struct reader;
    struct jpeg_compress_struct writer;
  };
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  struct jpeg_destination_mgr destination;
  jmp_buf escape;
  tn_call *call;
  tn_status status; /* of a failure that is not libjpeg's own, and is already reported */
  bool recovers;
  tn_blob file;
} codec;

static _Noreturn void escape(j_common_ptr common) { longjmp(((codec *)common)->escape, 1); }

static void escape_if(codec *jpeg, tn_status status) {
  jpeg->status = status;
  if (status) escape(&jpeg->common);
}

/* libjpeg only warns of these, and makes up the pixels. Its other warnings do no harm. */
static void weigh_warning(j_common_ptr common, int level) {
  int code = common->err->msg_code;
  bool loses_pixels = code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                      code == JWRN_ARITH_BAD_CODE || code == JWRN_MUST_RESYNC;
  if (level < 0 && loses_pixels && !((codec *)common)->recovers) escape(common);
}

/* A few bytes can ask for a further pass over the whole image. */
static void watch_progress(j_common_ptr common) {
  codec *jpeg = (codec *)common;
  if (common->is_decompressor && jpeg->reader.input_scan_number > MOST_SCANS)
    escape_if(jpeg, tn_call_fail(jpeg->call, TN_LIMIT_EXCEEDED, "the JPEG file has over %d scans", MOST_SCANS));
  escape_if(jpeg, tn_call_poll(jpeg->call));
}

static void destroy(void *jpeg) { jpeg_destroy(jpeg); }

static codec *codec_new(tn_call *call) {
  codec *jpeg = tn_call_memory(call, 1, sizeof *jpeg);
  if (!jpeg) return NULL;
  memset(jpeg, 0, sizeof *jpeg);
  jpeg->call = call;
  jpeg->common.err = jpeg_std_error(&jpeg->errors);
  jpeg->errors.error_exit = escape;
  jpeg->errors.emit_message = weigh_warning;
  jpeg->progress.progress_monitor = watch_progress;
  return tn_call_defer(call, jpeg, destroy) ? NULL : jpeg;
}

static tn_status report(codec *jpeg, const char *verb) {
  if (jpeg->status) return jpeg->status;
  char cause[JMSG_LENGTH_MAX];
  jpeg->errors.format_message(&jpeg->common, cause);
  return tn_call_fail(jpeg->call, jpeg->errors.msg_code == JERR_OUT_OF_MEMORY ? TN_OUT_OF_MEMORY : TN_INVALID_ARGUMENT,
                      "cannot %s the JPEG file: %s", verb, cause);
}

static void read_header(codec *jpeg) {
  const tn_string *file = tn_input_data(jpeg->call, 0);
  jpeg_create_decompress(&jpeg->reader);
  jpeg->reader.progress = &jpeg->progress;
  jpeg_mem_src(&jpeg->reader, (const unsigned char *)file->bytes, file->length);
  jpeg_read_header(&jpeg->reader, TRUE);
}

static tn_status give_shape(codec *jpeg) {
  read_header(jpeg);
  const int64_t dims[] = {jpeg->reader.image_height, jpeg->reader.image_width, jpeg->reader.num_components};
  return tn_give_integers(jpeg->call, 0, TN_SHAPE(3), dims);
}

tn_status tn_extract_jpeg_shape(tn_call *call) {
  codec *volatile jpeg = codec_new(call);
  if (!jpeg) return tn_call_status(call);
  if (setjmp(jpeg->escape)) return report(jpeg, "decode");
  return give_shape(jpeg);
}

typedef struct window {
  int64_t top, left, height, width;
} window;

/* Sets the options, and allocates the output for the part of the image that is wanted. */
static tn_status plan_reading(codec *jpeg, tn_decoding *job, window *part) {
  struct jpeg_decompress_struct *reader = &jpeg->reader;
  tn_call *call = job->call;
  TN_REQUIRE(call, job->channels != 4, "channels is 4, but a JPEG file gives 1 or 3");
  if (!job->channels) job->channels = reader->num_components == 1 ? 1 : 3;
  reader->out_color_space = job->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  if (reader->num_components == 4 && job->channels == 3) reader->out_color_space = JCS_CMYK;
  reader->dct_method = tn_call_is(call, "dct_method", "INTEGER_ACCURATE") ? JDCT_ISLOW : JDCT_IFAST;
  if (tn_call_attr(call, "ratio")) {
    reader->scale_num = 1;
    reader->scale_denom = (unsigned)tn_call_int(call, "ratio");
    reader->do_fancy_upsampling = tn_call_bool(call, "fancy_upscaling");
  }
  /* Even a small part of it may need the coefficients of the whole. */
  size_t claimed = (size_t)reader->image_height * reader->image_width * (size_t)reader->num_components;
  if (claimed > tn_call_options(call)->max_bytes)
    return tn_call_fail(call, TN_LIMIT_EXCEEDED,
                        "the JPEG file claims %u x %u pixels, or %zu bytes, but max_bytes is %zu", reader->image_width,
                        reader->image_height, claimed, tn_call_options(call)->max_bytes);
  jpeg_calc_output_dimensions(reader);
  *part = (window){0, 0, reader->output_height, reader->output_width};
  if (tn_input(call, 1)) {
    const int32_t *crop = tn_input_data(call, 1);
    *part = (window){crop[0], crop[1], crop[2], crop[3]};
    TN_REQUIRE(call,
               part->top >= 0 && part->left >= 0 && part->height > 0 && part->width > 0 &&
                   part->top + part->height <= reader->output_height &&
                   part->left + part->width <= reader->output_width,
               "crop_window is [%d, %d, %d, %d], but must lie in a height of %u and a width of %u", crop[0], crop[1],
               crop[2], crop[3], reader->output_height, reader->output_width);
  }
  return tn_decoding_allocate(job, 1, part->height, part->width, job->channels);
}

/* Adobe's files hold the inks inverted. */
static void inks_to_rgb(uint8_t *to, const uint8_t *inks, int64_t pixels, bool is_inverted) {
  int flip = is_inverted ? 0 : 255;
  for (int64_t i = 0; i < pixels; i++)
    for (int j = 0; j < 3; j++) to[3 * i + j] = (uint8_t)((inks[4 * i + j] ^ flip) * (inks[4 * i + 3] ^ flip) / 255);
}

static tn_status read_pixels(codec *jpeg, tn_decoding *job) {
  struct jpeg_decompress_struct *reader = &jpeg->reader;
  window part = {0};
  read_header(jpeg);
  TN_TRY(plan_reading(jpeg, job, &part));
  if (tn_call_attr(job->call, "acceptable_fraction")) memset(job->pixels, 0, job->count);
  uint8_t *line = tn_call_memory(job->call, reader->output_width, (size_t)reader->output_components);
  if (!line) return tn_call_status(job->call);
  jpeg_start_decompress(reader);
  JDIMENSION left = (JDIMENSION)part.left, width = (JDIMENSION)part.width;
  jpeg_crop_scanline(reader, &left, &width); /* which moves `left` back to the start of a block */
  size_t row_bytes = (size_t)(part.width * job->channels);
  for (int64_t y = -part.top; y < part.height; y++) {
    jpeg_read_scanlines(reader, &line, 1);
    if (y < 0) continue;
    const uint8_t *from = line + (part.left - left) * reader->output_components;
    if (reader->out_color_space == JCS_CMYK)
      inks_to_rgb(job->pixels + (size_t)y * row_bytes, from, part.width, reader->saw_Adobe_marker);
    else
      memcpy(job->pixels + (size_t)y * row_bytes, from, row_bytes);
  }
  return TN_OK;
}

tn_status tn_read_jpeg(tn_decoding *job) {
  codec *volatile jpeg = codec_new(job->call);
  if (!jpeg) return tn_call_status(job->call);
  jpeg->recovers = tn_call_bool(job->call, "try_recover_truncated");
  if (!setjmp(jpeg->escape)) return read_pixels(jpeg, job);
  /* If enough rows were read, the rest stay black. */
  bool has_enough =
      !jpeg->status && jpeg->reader.output_scanline && tn_call_attr(job->call, "acceptable_fraction") &&
      jpeg->reader.output_scanline >= jpeg->reader.output_height * tn_call_float(job->call, "acceptable_fraction");
  return has_enough ? TN_OK : report(jpeg, "decode");
}

static boolean grow_file(j_compress_ptr writer) {
  codec *jpeg = (codec *)writer;
  jpeg->destination.next_output_byte = tn_blob_extend(jpeg->call, &jpeg->file, CHUNK_BYTES);
  jpeg->destination.free_in_buffer = CHUNK_BYTES;
  if (!jpeg->destination.next_output_byte) escape_if(jpeg, tn_call_status(jpeg->call));
  return TRUE;
}

static void start_file(j_compress_ptr writer) { grow_file(writer); }
static void end_file(j_compress_ptr writer) { ((codec *)writer)->file.length -= writer->dest->free_in_buffer; }

static void set_options(struct jpeg_compress_struct *writer, const tn_call *call) {
  writer->optimize_coding = tn_call_bool(call, "optimize_size");
  writer->density_unit = (UINT8)(1 + tn_call_choice(call, "density_unit"));
  writer->X_density = (UINT16)tn_call_int(call, "x_density");
  writer->Y_density = (UINT16)tn_call_int(call, "y_density");
  if (tn_call_bool(call, "progressive")) jpeg_simple_progression(writer);
  if (!tn_call_bool(call, "chroma_downsampling"))
    writer->comp_info[0].h_samp_factor = writer->comp_info[0].v_samp_factor = 1;
}

static void write_metadata(struct jpeg_compress_struct *writer, tn_string text) {
  static const char name[] = "http://ns.adobe.com/xap/1.0/";
  jpeg_write_m_header(writer, JPEG_APP0 + 1, (unsigned)TN_MIN(sizeof name + text.length, UINT16_MAX));
  for (size_t i = 0; i < sizeof name; i++) jpeg_write_m_byte(writer, name[i]);
  for (size_t i = 0; i < text.length; i++) jpeg_write_m_byte(writer, text.bytes[i]);
}

static tn_status write_pixels(codec *jpeg, tn_call *call) {
  struct jpeg_compress_struct *writer = &jpeg->writer;
  const int64_t *dims = tn_input_shape(call, 0).dims;
  int64_t quality = tn_input(call, 1) ? tn_tensor_integer(tn_input(call, 1), 0) : tn_call_int(call, "quality");
  TN_REQUIRE(call, quality >= 0 && quality <= 100, "quality is %" PRId64 ", but must be from 0 to 100", quality);
  jpeg_create_compress(writer);
  jpeg->destination = (struct jpeg_destination_mgr){
      .init_destination = start_file, .empty_output_buffer = grow_file, .term_destination = end_file};
  writer->dest = &jpeg->destination;
  writer->progress = &jpeg->progress;
  writer->image_height = (JDIMENSION)TN_MIN(dims[0], INT32_MAX);
  writer->image_width = (JDIMENSION)TN_MIN(dims[1], INT32_MAX);
  writer->input_components = (int)dims[2];
  writer->in_color_space = dims[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(writer);
  jpeg_set_quality(writer, (int)quality, TRUE);
  if (!tn_input(call, 1)) set_options(writer, call);
  jpeg_start_compress(writer, TRUE);
  if (tn_call_string(call, "xmp_metadata").length) write_metadata(writer, tn_call_string(call, "xmp_metadata"));
  for (int64_t y = 0; y < dims[0]; y++)
    jpeg_write_scanlines(writer, &(JSAMPROW){(uint8_t *)tn_input_data(call, 0) + y * dims[1] * dims[2]}, 1);
  jpeg_finish_compress(writer);
  *(tn_string *)tn_call_output(call, 0) = (tn_string){jpeg->file.length, jpeg->file.bytes};
  return TN_OK;
}

tn_status tn_encode_jpeg(tn_call *call) {
  codec *volatile jpeg = codec_new(call);
  if (!jpeg) return tn_call_status(call);
  if (setjmp(jpeg->escape)) return report(jpeg, "encode");
  return write_pixels(jpeg, call);
}
