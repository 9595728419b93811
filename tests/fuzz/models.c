/* GraphDefs and SavedModels through to a run, with nothing bound; and checkpoints. An input that stands for several
 * files holds them one after another, with a line of "--8<--" between. */
#include "formats/crc32c.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/saved_model.pb-c.h"
#include "formats/tensorflow/sorted_table.h"
#include "tests/fuzz/fuzz.h"
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SEPARATOR "\n--8<--\n"

enum { MOST_PORTS = 64, MOST_ENTRIES = 3, MOST_ENDS = 12, FOOTER_BYTES = 48, CRC_FIELD = 6 };

static tn_tensor *roll_input(tn_scope *s, dice *d, const tn_tensor *spec) {
  int64_t dims[TN_MAX_RANK] = {2, 2};
  tn_shape shape = tn_tensor_shape(spec);
  tn_dtype dtype = tn_tensor_dtype(spec);
  for (int i = 0; i < shape.rank; i++) dims[i] = shape.dims[i] < 0 ? roll_between(d, 1, 2) : shape.dims[i];
  if (dtype == TN_RESOURCE || dtype == TN_VARIANT) return NULL;
  return roll_tensor(s, d, dtype, (tn_shape){shape.rank < 0 ? (int)roll(d, 3) : shape.rank, dims}, false);
}

static void run_graph(tn_scope *s, dice *d, const tn_graph *graph) {
  tn_ports in = tn_graph_inputs(graph), out = tn_graph_outputs(graph);
  tn_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
  size_t output_count = TN_MIN(out.count, (size_t)MOST_PORTS);
  if (in.count > MOST_PORTS) return;
  for (size_t i = 0; i < in.count; i++)
    if (!(inputs[i] = roll_input(s, d, in.items[i].spec))) return;
  if (!went_well(s, tn_graph_call(s, graph, (tn_list){in.count, inputs}, output_count, outputs) == TN_OK)) return;
  for (size_t i = 0; i < output_count; i++) {
    touch_tensor(outputs[i]);
    require(fits_spec(outputs[i], out.items[i].spec), "the output '%s' does not fit its port", out.items[i].name);
  }
}

static void save_and_load(tn_scope *s, const tn_graph *graph) {
  const tn_tensor *saved = tn_graph_serialize(s, graph);
  if (!went_well(s, saved) || !tn_graph_version(graph)) return;
  const tn_string *bytes = tn_tensor_data(saved);
  require(tn_model_parse(s, bytes->bytes, bytes->length) || met_limit(s), "what was saved does not load: %s",
          tn_error_message(s));
}

/* One bad end fails a whole signature, so the ends are then asked for one by one. */
static void use_entry(tn_scope *s, dice *d, tn_model *model, const tn_model_entry *entry) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.signature = *entry->key ? entry->key : NULL;
  query.allow_unbound = true;
  const tn_graph *graph = tn_model_graph(s, model, &query);
  if (went_well(s, graph)) {
    run_graph(s, d, graph);
    save_and_load(s, graph);
    return;
  }
  query.allow_unbound = false;
  for (size_t i = 0; i < entry->output_count && i < MOST_ENDS; i++) {
    query.outputs = (tn_names){1, &entry->outputs[i].name};
    graph = tn_model_graph(s, model, &query);
    if (went_well(s, graph)) run_graph(s, d, graph);
  }
}

static void use_model(tn_scope *s, tn_model *model, size_t length) {
  if (!went_well(s, model)) return;
  tn_scope_set_deadline(s, 0.1);
  went_well(s, tn_model_dot(s, model));
  const tn_model_info *info = tn_model_describe(s, model);
  if (!went_well(s, info)) {
    use_entry(s, &(dice){length}, model, &(tn_model_entry){.key = ""});
    return;
  }
  for (size_t i = 0; i < info->op_count; i++) touch_text(info->ops[i].op_type);
  for (size_t i = 0; i < info->site_count; i++) {
    touch_text(info->sites[i].name);
    touch_text(info->sites[i].binding);
  }
  for (size_t i = 0; i < info->entry_count && i < MOST_ENTRIES; i++)
    use_entry(s, &(dice){length}, model, &info->entries[i]);
}

void fuzz_graph(tn_scope *s, const uint8_t *bytes, size_t length) {
  use_model(s, tn_model_parse(s, bytes, length), length);
}

static tn_bytes take_file(tn_bytes *bytes) {
  const uint8_t *end = memmem(bytes->at, tn_bytes_left(*bytes), SEPARATOR, strlen(SEPARATOR));
  tn_bytes file = {bytes->at, end ? end : bytes->end};
  bytes->at = end ? end + strlen(SEPARATOR) : bytes->end;
  return file;
}

static void store_checksum(const uint8_t *at, uint32_t crc) {
  crc = tn_crc32c_mask(crc);
  memcpy((uint8_t *)at, &crc, sizeof crc);
}

/* The checksum of strings takes their lengths as 32-bit numbers. */
static uint32_t checksum_of(const TnPb__BundleEntry *entry, tn_bytes stored) {
  uint64_t count = (int)entry->dtype == TN_STRING, length;
  for (size_t i = 0; entry->shape && i < entry->shape->n_dim; i++) count *= (uint64_t)entry->shape->dim[i]->size;
  uint32_t crc = 0;
  for (; count && tn_take_varint(&stored, &length); count--) crc = tn_crc32c(crc, &length, 4);
  return tn_crc32c(crc, stored.at, tn_bytes_left(stored));
}

static void mend_entry(tn_scope *s, tn_bytes message, tn_bytes shard) {
  tn_arena arena = {0};
  const TnPb__BundleEntry *entry = tn_proto_unpack(s, &arena, &tn_pb__bundle_entry__descriptor, message);
  tn_bytes stored;
  if (entry && tn_take_bytes(&shard, (uint64_t)entry->offset, &stored) &&
      tn_take_bytes(&shard, (uint64_t)entry->size, &stored))
    for (tn_field field; tn_take_field(&message, &field);)
      if (field.number == CRC_FIELD && field.wire_type == PROTOBUF_C_WIRE_TYPE_32BIT)
        store_checksum(message.at - 4, checksum_of(entry, stored));
  tn_arena_free(tn_scope_context(s), &arena);
}

/* Mends the block that `handle` names. Its values are handles if it is the top one, and else entries. */
static void mend_block(tn_scope *s, tn_bytes index, tn_bytes handle, tn_bytes shard, bool is_top) {
  uint64_t offset, size, shared, fresh, length;
  tn_bytes rest = index, block, value;
  if (!tn_take_varint(&handle, &offset) || !tn_take_varint(&handle, &size) || !tn_take_bytes(&rest, offset, &block) ||
      !tn_take_bytes(&rest, size, &block) || tn_bytes_left(rest) < 5)
    return;
  for (tn_bytes rows = block; tn_take_varint(&rows, &shared) && tn_take_varint(&rows, &fresh) &&
                              tn_take_varint(&rows, &length) && tn_take_bytes(&rows, fresh, &value) &&
                              tn_take_bytes(&rows, length, &value);)
    is_top ? mend_block(s, index, value, shard, false) : mend_entry(s, value, shard);
  store_checksum(block.end + 1, tn_crc32c(0, block.at, size + 1));
}

/* Writes an index and a shard, with the checksums made right. Returns the index, for the caller to free. */
static tn_bytes write_checkpoint(tn_scope *s, tn_bytes files) {
  tn_bytes given = take_file(&files);
  size_t length = tn_bytes_left(given);
  uint8_t *copy = fuzz_copy(given.at, length);
  tn_bytes index = {copy, copy + length}, footer = {index.end - TN_MIN(length, (size_t)FOOTER_BYTES), index.end};
  uint64_t ignored;
  for (int i = 0; i < 2; i++) tn_take_varint(&footer, &ignored);
  mend_block(s, index, footer, files, true);
  mkdir(fuzz_path("variables"), 0700);
  fuzz_write("variables/variables.index", copy, length);
  fuzz_write("variables/variables.data-00000-of-00001", files.at, tn_bytes_left(files));
  return index;
}

void fuzz_saved_model(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_bytes files = {bytes, bytes + length}, graph = take_file(&files);
  fuzz_write("saved_model.pb", graph.at, tn_bytes_left(graph));
  free((void *)write_checkpoint(s, files).at);
  tn_model *model = tn_model_load(s, fuzz_path(""));
  use_model(s, model, length);
  if (!model || length % 4 || !went_well(s, tn_model_save(s, model, fuzz_path("again")) == TN_OK)) return;
  require(tn_model_load(s, fuzz_path("again")) || met_limit(s), "what was saved does not load: %s",
          tn_error_message(s));
  fuzz_remove("again");
}

static void read_entries(tn_scope *s, tn_checkpoint *checkpoint, tn_bytes index) {
  static const char *const slices[] = {"", "4 1,2", "4 2 1,2:-", "6 3 2,3:1,2", "4 2 0,0:-"};
  tn_arena arena = {0};
  tn_table_rows rows = {0};
  tn_sorted_table_read(s, index, &arena, &rows);
  for (size_t i = 1; i < rows.count; i++)
    for (size_t j = 0; j < TN_COUNT_OF(slices); j++) {
      tn_tensor *tensor = tn_checkpoint_read(s, checkpoint, rows.items[i].key, slices[j]);
      if (went_well(s, tensor)) touch_tensor(tensor);
      tn_release(tensor);
    }
  tn_free(tn_scope_context(s), rows.items);
  tn_arena_free(tn_scope_context(s), &arena);
}

void fuzz_checkpoint(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_bytes index = write_checkpoint(s, (tn_bytes){bytes, bytes + length});
  tn_checkpoint *checkpoint = tn_checkpoint_open(s, fuzz_path("variables/variables"));
  if (went_well(s, checkpoint)) {
    went_well(s, tn_checkpoint_verify_rest(s, checkpoint) == TN_OK);
    read_entries(s, checkpoint, index);
  }
  tn_checkpoint_close(checkpoint);
  free((void *)index.at);
}
