/* An ONNX model: its operator sets, its functions, and its graph as the one signature. */
#include "formats/onnx/reader.h"

enum {
  MODEL_GRAPH = 7,
  MODEL_OPSET = 8,
  MODEL_FUNCTION = 25,
  FUNCTION_NAME = 1,
  FUNCTION_DOMAIN = 10,
  FUNCTION_OVERLOAD = 13
};
enum { MOST_OPSETS = 256, PRODUCER_OF_TODAY = 1395 };

bool tn_is_onnx(const char *path, tn_bytes bytes) {
  /* Its first field is a number, as a SavedModel's is; but that has none past the second, and its number is 1. */
  bool starts_with_number = tn_bytes_left(bytes) > 1 && bytes.at[0] == 8;
  if (starts_with_number && bytes.at[1] > 2 && bytes.at[1] < 32) return true;
  for (tn_field field; starts_with_number && tn_take_field(&bytes, &field);)
    if (field.number == MODEL_GRAPH || field.number == MODEL_OPSET) return true;
  return tn_ends_with(path, ".onnx");
}

tn_status tn_onnx_read_opsets(tn_onnx_reader *r, tn_bytes bytes, uint32_t number, tn_onnx_opsets *opsets) {
  opsets->items = tn_arena_allocate(r->s, &r->scratch, MOST_OPSETS, sizeof *opsets->items);
  if (!opsets->items) return tn_failure(r->s);
  for (tn_field field; tn_take_field(&bytes, &field);) {
    if (field.number != number) continue;
    if (opsets->count == MOST_OPSETS)
      return tn_fail(r->s, TN_LIMIT_EXCEEDED, "it imports more than %d opsets", MOST_OPSETS);
    const TnPb__OnnxOpset *opset = tn_proto_unpack(r->s, &r->scratch, &tn_pb__onnx_opset__descriptor, field.bytes);
    if (!opset) return tn_failure(r->s);
    if (tn_onnx_is_own_domain(opset->domain) && (opset->version < 1 || opset->version > TN_ONNX_NEWEST_OPSET))
      return tn_fail(r->s, TN_UNSUPPORTED, "it uses opset %lld, and the newest that Tenon knows is %d",
                     (long long)opset->version, TN_ONNX_NEWEST_OPSET);
    opsets->items[opsets->count++] = opset;
  }
  return TN_OK;
}

static uint64_t hash_function(const char *domain, const char *name, const char *overload) {
  return tn_hash_mix(tn_hash_mix(tn_hash_text(name), tn_hash_text(domain)), tn_hash_text(overload));
}

tn_onnx_function *tn_onnx_find_function(const tn_onnx_reader *r, const char *domain, const char *name,
                                        const char *overload) {
  uint64_t hash = hash_function(domain, name, overload);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&r->function_names, hash, &cursor, &index);) {
    tn_onnx_function *f = &r->functions.items[index];
    if (!strcmp(f->name, name) && !strcmp(f->domain, domain) && !strcmp(f->overload, overload)) return f;
  }
  return NULL;
}

static tn_status keep_function(tn_onnx_reader *r, tn_bytes bytes) {
  tn_onnx_function f = {tn_onnx_text(r->s, &r->lasting, tn_proto_find(bytes, FUNCTION_DOMAIN)),
                        tn_onnx_text(r->s, &r->lasting, tn_proto_find(bytes, FUNCTION_NAME)),
                        tn_onnx_text(r->s, &r->lasting, tn_proto_find(bytes, FUNCTION_OVERLOAD)), bytes, false};
  if (!f.domain || !f.name || !f.overload) return tn_failure(r->s);
  if (tn_onnx_find_function(r, f.domain, f.name, f.overload))
    return tn_fail(r->s, TN_INVALID_ARGUMENT, "two functions have the name '%s'", f.name);
  TN_TRY(TN_PUSH(r->s, &r->functions, f));
  return tn_table_add(r->s, &r->function_names, hash_function(f.domain, f.name, f.overload),
                      (uint32_t)r->functions.count - 1);
}

static tn_status read_model(tn_onnx_reader *r, tn_model *model) {
  tn_bytes bytes = {r->file->bytes, r->file->bytes + r->file->length}, graph = tn_proto_find(bytes, MODEL_GRAPH);
  if (!tn_proto_is_whole(bytes)) return tn_fail(r->s, TN_DATA_LOSS, "the ONNX model is cut short or damaged");
  tn_onnx_opsets opsets = {0};
  TN_TRY(tn_onnx_read_opsets(r, bytes, MODEL_OPSET, &opsets));
  if (graph.at == graph.end || !opsets.count)
    return tn_fail(r->s, TN_DATA_LOSS, "the ONNX model is cut short or damaged: it has no %s",
                   graph.at == graph.end ? "graph" : "opset");
  for (tn_field field; tn_take_field(&bytes, &field);)
    if (field.number == MODEL_FUNCTION) TN_TRY(keep_function(r, field.bytes));
  tn_model_entry entry = {.key = TN_DEFAULT_SIGNATURE};
  TN_TRY(tn_onnx_read_graph(r, &opsets, graph, &entry));
  return TN_PUSH(r->s, &model->signatures, entry);
}

tn_status tn_onnx_read(tn_scope *s, tn_model *model, const tn_file *file, const char *folder) {
  model->format = "ONNX";
  model->source.producer = PRODUCER_OF_TODAY;
  tn_onnx_reader r = {s, &model->source, file, folder, .kept = &model->source.store->arena};
  tn_status status = read_model(&r, model);
  tn_free(s->context, r.functions.items);
  tn_table_free(s->context, &r.function_names);
  tn_free(s->context, r.data_files.items);
  tn_table_free(s->context, &r.data_file_names);
  tn_arena_free(s->context, &r.scratch);
  tn_arena_free(s->context, &r.lasting);
  return status == TN_OK && r.has_sites ? tn_onnx_find_site_types(s, model) : status;
}
