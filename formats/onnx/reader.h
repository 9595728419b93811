/* What the parts of the reader share. */
#ifndef TENON_FORMATS_ONNX_READER_H
#define TENON_FORMATS_ONNX_READER_H

#include "formats/onnx/onnx.h"
#include "formats/onnx/onnx.pb-c.h"

typedef struct tn_onnx_function {
  const char *domain, *name, *overload;
  tn_bytes bytes;
  bool is_entered;
} tn_onnx_function;

typedef struct tn_onnx_reader {
  tn_scope *s;
  tn_source *source;
  const tn_file *file;
  const char *folder;
  tn_arena *kept;   /* lasts as long as the model */
  tn_arena lasting; /* as long as the reading */
  tn_arena scratch; /* a stack */
  TN_VECTOR(tn_onnx_function) functions;
  tn_table function_names;
  TN_VECTOR(struct tn_onnx_data_file *) data_files;
  tn_table data_file_names;
  size_t node_count, byte_count; /* read so far; a function counts once for each call */
  int depth;
  bool has_sites; /* some node has no row */
} tn_onnx_reader;

typedef struct tn_onnx_opsets {
  size_t count;
  const TnPb__OnnxOpset **items;
  const struct tn_onnx_opsets *outer; /* the model's, for a function */
} tn_onnx_opsets;

/* Reads the field `number` of a model or a function, and refuses a version of ONNX's own ops that is not known. */
tn_status tn_onnx_read_opsets(tn_onnx_reader *r, tn_bytes bytes, uint32_t number, tn_onnx_opsets *opsets);

/* The function that a node calls, or NULL. */
tn_onnx_function *tn_onnx_find_function(const tn_onnx_reader *r, const char *domain, const char *name,
                                        const char *overload);

/* Reads the model's own graph, and gives its inputs and outputs. */
tn_status tn_onnx_read_graph(tn_onnx_reader *r, const tn_onnx_opsets *opsets, tn_bytes bytes, tn_model_entry *entry);

/* Counts bytes that the model will hold against max_bytes. */
tn_status tn_onnx_charge(tn_onnx_reader *r, size_t bytes);

/* A tensor that the model keeps, or NULL. Only one of a type that Tenon lacks gives TN_UNSUPPORTED. */
tn_tensor *tn_onnx_read_tensor(tn_onnx_reader *r, tn_bytes bytes);

/* A value's name, and what is declared of it, which the model keeps. */
tn_status tn_onnx_read_value(tn_onnx_reader *r, tn_bytes bytes, tn_model_value *value);

/* The type with ONNX's number, or TN_NO_DTYPE; and the error for one that Tenon lacks. */
tn_dtype tn_onnx_dtype(int64_t number);
tn_status tn_onnx_refuse_type(tn_scope *s, int64_t number);

static inline tn_bytes tn_onnx_bytes(ProtobufCBinaryData data) {
  tn_string string = tn_string_of(data);
  return (tn_bytes){(const uint8_t *)string.bytes, (const uint8_t *)string.bytes + string.length};
}

static inline char *tn_onnx_text(tn_scope *s, tn_arena *arena, tn_bytes bytes) {
  return tn_arena_text(s, arena, (const char *)bytes.at, tn_bytes_left(bytes));
}

static inline bool tn_onnx_is_own_domain(const char *domain) { return !*domain || !strcmp(domain, "ai.onnx"); }

#endif
