/* A GraphDef as its file gives it: nodes with their links resolved, and nothing checked. The graph and each function
 * of its library is a "sheet". Functions are decoded when they are first needed; all else is immutable once read. */
#ifndef TENON_FORMATS_MODEL_SOURCE_H
#define TENON_FORMATS_MODEL_SOURCE_H

#include "executor/graph/graph.h"
#include "executor/tensor/elements.h"
#include "formats/file.h"
#include "formats/tensorflow/graph.pb-c.h"
#include "formats/tensorflow/tensor_proto.h"
#include <string.h>

#define TN_NO_NODE UINT32_MAX

/* The attrs that Tenon adds to the files that it saves; docs/formats.md describes them. */
#define TN_SAVED_FORMAT 1
#define TN_ATTR_FORMAT "_tenon_format"
#define TN_ATTR_HOST_NAME "_host_name"
#define TN_ATTR_PROTOTYPE "_prototype"
#define TN_ATTR_HOST_INPUTS "_Tin"
#define TN_ATTR_HOST_OUTPUTS "_Tout"
#define TN_ATTR_OUTPUT_NAMES "_output_names"
#define TN_ATTR_INITIAL_VALUE "_initial_value"
#define TN_ATTR_EXACT_PREFIX "_float64_"
#define TN_ATTR_INITIALIZER "_initializer"
#define TN_ATTR_SIGNATURE "_signature"
#define TN_ATTR_SIGNATURE_INPUTS "_inputs"
#define TN_ATTR_SIGNATURE_OUTPUTS "_outputs"

/* An input of a node, or a result of a function. */
typedef struct tn_link {
  const char *text; /* as in the file */
  const char *arg;  /* in a function, the output arg that `index` counts within; else NULL */
  uint32_t node;    /* TN_NO_NODE if it dangles */
  uint32_t index;
  uint32_t reader;   /* TN_NO_NODE for a result */
  uint32_t position; /* among the reader's inputs, or the results */
  bool is_control;
  const struct tn_link *next; /* that reads the same node */
} tn_link;

typedef struct tn_source_node {
  const char *name, *op_type;
  const TnPb__Node *proto; /* NULL for an argument of a function */
  tn_link *links;          /* the inputs, then the controls */
  uint32_t input_count, link_count;
  const tn_link *readers;
  const char *asset_path;     /* the node stands for this string */
  const char *asset_name;     /* the end of that, below assets/ */
  bool is_reshaped;           /* a first-generation variable that an Assign may give another shape */
  _Atomic(tn_tensor *) value; /* of a Const, once made */
  /* In a sheet with a call opened: the file's own node, which has the value or stands for the variable. */
  struct tn_source_node *original;
  const struct tn_sheet *original_sheet;
  const struct tn_onnx_node *onnx; /* all that the message does not hold of an ONNX node; else NULL */
} tn_source_node;

typedef struct tn_sheet {
  const char *name;
  size_t number; /* 0 for the graph itself */
  size_t node_count;
  tn_source_node *nodes; /* a function's arguments come first */
  tn_table names;
  const tn_link *tensors; /* in ONNX they have names of their own */
  tn_table tensor_names;

  const TnPb__FunctionSignature *signature; /* NULL for the graph itself */
  tn_link *results;                         /* one for each output arg, then the control results */
  size_t result_count;
  uint8_t *encoded; /* until the function is decoded */
  size_t encoded_length;
} tn_sheet;

typedef struct tn_source {
  pthread_mutex_t lock; /* over decoding, and so over the store's arena */
  struct tn_source_store {
    tn_object object;
    tn_arena arena;
  } * store; /* counted apart, because constants point into it */
  tn_sheet graph;
  TN_VECTOR(tn_sheet) functions;
  tn_table function_names;
  const tn_mapping *mapping; /* NULL unless the content of a constant lies in it; the store holds it */
  int producer;
  atomic_size_t constant_bytes; /* made so far, beyond what the file holds */
} tn_source;

/* Starts a zeroed source, which must be freed even if this fails. */
tn_status tn_source_start(tn_scope *s, tn_source *source);
void tn_source_free(const tn_context *context, tn_source *source);

/* Reads a binary GraphDef, which lies within `file`. */
tn_status tn_source_read(tn_scope *s, tn_source *source, const tn_file *file, tn_bytes bytes);

bool tn_source_has_function(const tn_source *source, const char *name);

/* A function of the library, decoded; or NULL with an error. */
tn_sheet *tn_source_function(tn_scope *s, tn_source *source, const char *name);

/* The value of a Const node, borrowed. All graphs share it. */
tn_tensor *tn_source_constant(tn_scope *s, tn_source *source, tn_source_node *node);

/* A tensor that the caller owns, charged to the source's limit on bytes. */
tn_tensor *tn_source_tensor(tn_scope *s, tn_source *source, const TnPb__Tensor *proto);

/* Adds the bytes of a constant that is not made yet to `pending`, and fails if all those would pass max_bytes. So many
 * large constants are refused before the first is made. */
tn_status tn_source_check_room(tn_scope *s, tn_source *source, const tn_source_node *node, size_t *pending);

/* The number of the node with that name, or TN_NO_NODE. */
uint32_t tn_sheet_find(const tn_sheet *sheet, const char *name, size_t length);

/* The same for "node", "node:1" or the name of an ONNX tensor, in the graph itself. */
uint32_t tn_sheet_find_tensor(const tn_sheet *sheet, const char *name, uint32_t *output);

/* Cuts a final ":NUMBER" off `*length`, if there is one. */
bool tn_split_index(const char *text, size_t *length, uint32_t *index);

/* The ONNX tensor of that name, or NULL. */
const tn_link *tn_sheet_named_tensor(const tn_sheet *sheet, const char *name);

/* A node's attr, or NULL; and the same if it is also of that kind, as in TN_SOURCE_ATTR(node, "T", TYPE). */
const TnPb__AttrValue *tn_source_attr(const tn_source_node *node, const char *name);
const TnPb__AttrValue *tn_source_attr_of(const tn_source_node *node, const char *name, TnPb__AttrValue__ValueCase kind);
#define TN_SOURCE_ATTR(node, name, kind) tn_source_attr_of(node, name, TN_PB__ATTR_VALUE__VALUE_##kind)

/* A string attr, which is not NUL-terminated; empty if there is none. */
tn_string tn_source_string(const tn_source_node *node, const char *name);

static inline tn_string tn_string_of(ProtobufCBinaryData data) {
  return (tn_string){data.len, data.len ? (const char *)data.data : ""};
}

static inline bool tn_ends_with(const char *text, const char *ending) {
  return strlen(text) >= strlen(ending) && !strcmp(text + strlen(text) - strlen(ending), ending);
}

/* Whether a node is that op of TensorFlow's. */
bool tn_source_is(const tn_source_node *node, const char *op_type);

/* What a node is. It can change as ops are registered. */
typedef enum tn_node_kind {
  TN_NODE_ARGUMENT,
  TN_NODE_REGISTERED,
  TN_NODE_HOST, /* a PyFunc, or a saved host call */
  TN_NODE_MISSING,
  TN_NODE_VARIABLE,   /* of either generation */
  TN_NODE_REFERENCE,  /* a first-generation op on a variable */
  TN_NODE_FLOW,       /* first-generation control flow */
  TN_NODE_TRANSLATED, /* an ONNX node that becomes some of our ops */
  TN_NODE_CALL        /* its op type is a function of the library */
} tn_node_kind;

/* Stores the op of a TN_NODE_REGISTERED, else NULL. `op` may be NULL. */
tn_node_kind tn_source_kind(const tn_context *context, const tn_source *source, const tn_source_node *node,
                            const tn_op **op);

/* Makes a node of the op plugin for TensorFlow, as it is read, into a host call as Tenon saves one. Its attrs for
 * `@name` stay packed: tn_plugin_attr_count tells how many there are, and tn_plugin_attr unpacks one into `arena`. */
void tn_adopt_plugin_call(tn_source_node *node);
size_t tn_plugin_attr_count(const tn_source_node *node);
tn_status tn_plugin_attr(tn_scope *s, tn_arena *arena, const tn_source_node *node, size_t index, tn_attr *attr);

bool tn_source_is_py_func(const tn_source_node *node);
bool tn_source_is_host(const tn_source_node *node);
bool tn_source_is_placeholder(const tn_source_node *node);

typedef enum tn_flow_op {
  TN_FLOW_NONE,
  TN_FLOW_SWITCH,
  TN_FLOW_MERGE,
  TN_FLOW_ENTER,
  TN_FLOW_EXIT,
  TN_FLOW_NEXT,
  TN_FLOW_CONDITION,
  TN_FLOW_TRIGGER
} tn_flow_op;

/* What a TN_NODE_FLOW is, by its op type alone. */
tn_flow_op tn_source_flow_op(const tn_source_node *node);

/* The op that stands for a TN_NODE_REFERENCE. */
const char *tn_source_resource_twin(const tn_source_node *node);

/* What a sheet's attrs tell of types and counts, with no node checked. */
typedef struct tn_reading {
  tn_scope *s;
  tn_source *source;
  tn_sheet *sheet;
} tn_reading;

/* For a missing op, as many as are read. */
size_t tn_source_output_count(const tn_reading *reading, uint32_t node);

/* The output that a link means, or TN_NO_NODE. */
uint32_t tn_source_output_of(const tn_reading *reading, const tn_link *link);

/* By what the node declares, else by what reads or feeds it; TN_NO_DTYPE if nothing tells. */
tn_dtype tn_source_output_type(const tn_reading *reading, uint32_t node, size_t output);
tn_dtype tn_source_input_type(const tn_reading *reading, uint32_t node, size_t input);

/* The shape attr of a placeholder or a variable, in `arena`; unknown for any other node. */
tn_status tn_source_shape(tn_scope *s, const tn_source *source, const tn_source_node *node, tn_arena *arena,
                          tn_shape *shape);

#endif
