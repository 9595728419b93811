/* Recordings, with their checksums made right: read, formatted, compared, exported and set up for a replay. */
#include "formats/crc32c.h"
#include "formats/recording/format.h"
#include "tests/fuzz/fuzz.h"
#include <stdlib.h>

static void mend_record(uint8_t *record, uint64_t position, uint64_t length) {
  uint64_t head = tn_record_head(position, length, tn_crc32c(0, record + TN_WORD, length));
  memcpy(record, &head, sizeof head);
}

static void mend_checksums(uint8_t *bytes, size_t length) {
  if (length < TN_RECORDING_HEADER_SIZE) return;
  uint32_t crc = tn_crc32c(0, bytes, TN_RECORDING_HEADER_SIZE - sizeof crc);
  memcpy(bytes + TN_RECORDING_HEADER_SIZE - sizeof crc, &crc, sizeof crc);
  uint64_t lapped = 0; /* in a ring, the position less the offset */
  for (size_t offset = TN_RECORDING_HEADER_SIZE; offset + TN_WORD < length; offset += TN_WORD) {
    uint64_t words[3] = {0};
    memcpy(words, bytes + offset, TN_MIN(sizeof words, length - offset));
    uint64_t size = tn_record_length(words[0]);
    if (!size || size > length - offset - TN_WORD) continue;
    if (words[1] == TN_KIND_SEGMENT) lapped = words[2] - offset;
    mend_record(bytes + offset, words[1] == TN_KIND_END ? offset : offset + lapped, size);
    offset += size;
  }
}

static void read_value(tn_scope *s, tn_recording *recording, const tn_recorded_value *value) {
  char shape[64];
  touch_text(tn_shape_format(value->shape, shape, sizeof shape));
  if (value->maker_name) touch_text(value->maker_name);
  tn_health health;
  if (value->has_health) went_well(s, tn_recording_health(s, recording, value, &health) == TN_OK);
  if (!value->has_data) return;
  const tn_tensor *tensor = tn_recording_tensor(s, recording, value);
  if (!went_well(s, tensor)) return;
  touch_tensor(tensor);
  went_well(s, tn_tensor_format(s, tensor, 6));
}

static void read_op(tn_scope *s, tn_recording *recording, const tn_recorded_op *op) {
  touch_text(op->op_type);
  touch_text(op->name);
  touch_text(op->error);
  touch_text(tn_status_name(op->status));
  for (size_t i = 0; i < op->attrs.count; i++) touch_text(op->attrs.items[i].name);
  for (size_t i = 0; i < op->input_count; i++) read_value(s, recording, op->inputs[i]);
  for (size_t i = 0; i < op->output_count; i++) read_value(s, recording, op->outputs[i]);
  const char *json = tn_recording_json(s, recording, 16);
  if (!went_well(s, json)) return;
  for (; *json; json++) require((uint8_t)*json >= ' ', "a control character is in the JSON");
}

static void compare(tn_scope *s, const tn_recording *first, const tn_recording *second) {
  const tn_comparison *comparison = tn_recording_compare(s, first, second, 0);
  if (!went_well(s, comparison)) return;
  require(first != second || !(comparison->differing || comparison->only_first.count || comparison->only_second.count),
          "a recording differs from itself");
  for (size_t i = 0; i < comparison->largest.count; i++) touch_text(comparison->largest.items[i]->message);
}

static tn_recording *parse_mended(tn_scope *s, uint8_t *bytes, size_t length) {
  mend_checksums(bytes, length);
  return tn_recording_parse(s, bytes, length);
}

static void use_recording(tn_scope *s, dice *d, tn_recording *recording) {
  const tn_recording_info *info = tn_recording_describe(recording);
  touch_text(info->library_version);
  touch_text(info->error);
  const tn_recorded_op *op;
  while (went_well(s, tn_recording_next(s, recording, &op) == TN_OK) && op) read_op(s, recording, op);
  for (size_t i = 0; i < info->running_count; i++) {
    op = tn_recording_running(s, recording, i);
    if (went_well(s, op)) read_op(s, recording, op);
  }
  compare(s, recording, recording);
  went_well(s, tn_recording_export(s, recording, (tn_export_format)roll(d, 3), fuzz_path("export")) == TN_OK);
  fuzz_remove("export");
  if (!went_well(s, tn_replay_attach(s, recording, NULL, NULL))) return;
  const tn_host *host = tn_host_declare(s, "float erff(float x)");
  went_well(s, tn_host_apply(s, host, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 0.5))));
}

void fuzz_recording(tn_scope *s, const uint8_t *bytes, size_t length) {
  uint8_t *copy = fuzz_copy(bytes, length);
  tn_recording *recording = parse_mended(s, copy, length);
  if (went_well(s, recording) && length) {
    dice d = dice_from(bytes, length);
    use_recording(s, &d, recording);
    size_t changed = roll(&d, length);
    copy[changed] ^= 1 << roll(&d, 8);
    const tn_recording *other = parse_mended(s, copy, length);
    if (other) compare(s, recording, other);
  }
  free(copy);
}
