/* GIF. As in TensorFlow, the canvas is as large as the largest frame, and each is drawn over the one before. */
#include "image.h"
#include <string.h>

enum {
  EXTENSION = 0x21,
  IMAGE = 0x2c,
  TRAILER = 0x3b,
  CONTROL = 0xf9,
  HAS_PALETTE = 0x80,
  INTERLACED = 0x40,
  CODES = 4096
};

typedef struct palette {
  const uint8_t *colours;
  unsigned count;
} palette;

typedef struct frame {
  size_t left, top, width, height;
  bool is_interlaced;
  int transparent; /* an index, or -1 */
  palette palette;
  const uint8_t *data; /* the size of the codes, then whole blocks up to an empty one */
} frame;

typedef struct cursor {
  tn_call *call;
  const uint8_t *at, *end;
} cursor;

static tn_status take(cursor *file, size_t length, const uint8_t **bytes) {
  TN_REQUIRE(file->call, length <= (size_t)(file->end - file->at), "the GIF file is cut short");
  *bytes = file->at;
  file->at += length;
  return TN_OK;
}

static tn_status skip_blocks(cursor *file) {
  for (const uint8_t *size, *block;;) {
    TN_TRY(take(file, 1, &size));
    if (!*size) return TN_OK;
    TN_TRY(take(file, *size, &block));
  }
}

static tn_status take_palette(cursor *file, uint8_t flags, palette *colours) {
  if (!(flags & HAS_PALETTE)) return TN_OK;
  colours->count = 2u << (flags & 7);
  return take(file, 3 * (size_t)colours->count, &colours->colours);
}

/* At the end of the file, leaves `next` without data. */
static tn_status take_frame(cursor *file, palette shared, frame *next) {
  *next = (frame){.transparent = -1, .palette = shared};
  const uint8_t *bytes;
  for (;;) {
    TN_TRY(take(file, 1, &bytes));
    if (*bytes != EXTENSION) break;
    TN_TRY(take(file, 1, &bytes));
    TN_TRY(skip_blocks(file));
    if (bytes[0] == CONTROL && bytes[1] == 4) next->transparent = bytes[2] & 1 ? bytes[5] : -1;
  }
  if (*bytes == TRAILER) return TN_OK;
  TN_REQUIRE(file->call, *bytes == IMAGE, "the GIF file has a block of the unknown kind %u", *bytes);
  TN_TRY(take(file, 9, &bytes));
  next->left = tn_little_endian(bytes, 2);
  next->top = tn_little_endian(bytes + 2, 2);
  next->width = tn_little_endian(bytes + 4, 2);
  next->height = tn_little_endian(bytes + 6, 2);
  next->is_interlaced = bytes[8] & INTERLACED;
  TN_TRY(take_palette(file, bytes[8], &next->palette));
  TN_TRY(take(file, 1, &next->data));
  return skip_blocks(file);
}

typedef struct bit_reader {
  const uint8_t *at;
  unsigned left, bits, count; /* bytes in this block; bits that wait */
} bit_reader;

/* The next code, or -1. */
static int take_code(bit_reader *reader, unsigned width) {
  for (; reader->count < width; reader->count += 8, reader->left--) {
    if (!reader->left) reader->left = *reader->at++;
    if (!reader->left) return -1;
    reader->bits |= (unsigned)*reader->at++ << reader->count;
  }
  unsigned code = reader->bits & ((1u << width) - 1);
  reader->bits >>= width;
  reader->count -= width;
  return (int)code;
}

/* LZW. A code stands for a run of what was already written. */
static tn_status inflate(tn_call *call, const frame *image, uint8_t *indices) {
  struct run {
    uint32_t start, length;
  } runs[CODES], previous = {0};
  unsigned least = image->data[0], width = least + 1;
  TN_REQUIRE(call, least >= 1 && least <= 8, "the GIF file has codes of %u bits", least);
  bit_reader reader = {.at = image->data + 1};
  int clear = 1 << least, known = clear + 2;
  for (size_t done = 0, total = image->width * image->height; done < total;) {
    int code = take_code(&reader, width);
    if (code == clear) {
      known = clear + 2;
      width = least + 1;
      previous.length = 0;
      continue;
    }
    if (previous.length && known < CODES) runs[known++] = (struct run){previous.start, previous.length + 1};
    TN_REQUIRE(call, code >= 0 && code != clear + 1 && code < known, "the GIF file's pixels are damaged");
    if (known >= 1 << width && known < CODES) width++;
    previous = (struct run){(uint32_t)done, code < clear ? 1 : runs[code].length};
    for (size_t i = 0; i < previous.length && done < total; i++)
      indices[done++] = code < clear ? (uint8_t)code : indices[runs[code].start + i];
  }
  return TN_OK;
}

static tn_status draw(tn_call *call, const frame *image, const uint8_t *indices, uint8_t *canvas, size_t width,
                      size_t height) {
  /* The first row and the step of each pass: four if it is interlaced, else the last one alone. */
  static const size_t passes[][2] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0, 1}};
  for (int pass = image->is_interlaced ? 0 : 4; pass < (image->is_interlaced ? 4 : 5); pass++)
    for (size_t y = passes[pass][0]; y < image->height; y += passes[pass][1])
      for (size_t x = 0; x < image->width; x++, indices++) {
        if (*indices == image->transparent || image->top + y >= height || image->left + x >= width) continue;
        TN_REQUIRE(call, *indices < image->palette.count, "the GIF file uses colour %u of %u", *indices,
                   image->palette.count);
        memcpy(canvas + 3 * ((image->top + y) * width + image->left + x), image->palette.colours + 3 * (size_t)*indices,
               3);
      }
  return TN_OK;
}

tn_status tn_read_gif(tn_decoding *job) {
  tn_call *call = job->call;
  TN_REQUIRE(call, job->channels % 3 == 0, "channels is %d, but must be 0 or 3 for a GIF file", job->channels);
  cursor file = {call, job->bytes, job->bytes + job->length};
  const uint8_t *header;
  palette shared = {0};
  TN_TRY(take(&file, 13, &header));
  TN_TRY(take_palette(&file, header[10], &shared));
  size_t count = 0, width = 0, height = 0;
  frame image;
  for (cursor ahead = file;; count++) {
    TN_TRY(take_frame(&ahead, shared, &image));
    if (!image.data) break;
    width = TN_MAX(width, image.width);
    height = TN_MAX(height, image.height);
  }
  TN_REQUIRE(call, width && height, "the GIF file has no pixels");
  TN_REQUIRE(call, count == 1 || job->frames != TN_ONLY_FRAME,
             "the GIF file has %zu frames; use DecodeGif or DecodeImage", count);
  if (job->frames != TN_ALL_FRAMES) count = 1;
  TN_TRY(tn_decoding_allocate(job, (int64_t)count, (int64_t)height, (int64_t)width, 3));
  uint8_t *indices = tn_call_memory(call, height, width), *canvas = job->pixels;
  if (!indices) return tn_call_status(call);
  size_t bytes = 3 * height * width;
  memset(canvas, 0, bytes);
  for (size_t i = 0; i < count; i++, canvas += bytes) {
    if (i) memcpy(canvas, canvas - bytes, bytes);
    TN_TRY(tn_call_poll(call));
    TN_TRY(take_frame(&file, shared, &image));
    if (!image.data) break;
    TN_TRY(inflate(call, &image, indices));
    TN_TRY(draw(call, &image, indices, canvas, width, height));
  }
  return TN_OK;
}
