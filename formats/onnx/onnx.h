/* ONNX files as the rest of a model sees them. Each ONNX node is one node of a sheet, under its own name and type, and
 * each subgraph and each call of a function is a sheet. So a node is described, bound, fed and fetched like any other.
 * It turns into Tenon's ops when it is imported, since only then are its inputs known. */
#ifndef TENON_FORMATS_ONNX_ONNX_H
#define TENON_FORMATS_ONNX_ONNX_H

#include "formats/model/model.h"

enum { TN_ONNX_NEWEST_OPSET = 26 };

/* A node of this domain, with the strings `name` and `prototype`, is a saved host call. */
#define TN_ONNX_HOST_DOMAIN "tenon"

/* A subgraph, or the function that a node calls. Its arguments are its own, then the values from around it. */
typedef struct tn_onnx_body {
  const char *attr, *sheet;
  size_t own_count, result_count;
  size_t first_capture, capture_count; /* among the node's links */
} tn_onnx_body;

typedef struct tn_onnx_output {
  bool is_wanted;   /* it has a name */
  bool is_declared; /* the file gives its type */
  tn_dtype dtype;
  tn_shape shape;
} tn_onnx_output;

typedef struct tn_onnx_node {
  const struct tn_onnx_row *row; /* NULL for a custom node or a missing op */
  int opset;
  const char *refusal; /* why it cannot be translated, or NULL */
  tn_attrs attrs;      /* but for the graphs */
  size_t input_count, output_count, body_count;
  const bool *is_given; /* for each input; only these have links */
  tn_onnx_output *outputs;
  tn_dtype *input_types; /* of a node that has no row, for each link, as far as they were found; else NULL */
  const tn_onnx_body *bodies;
} tn_onnx_node;

/* Whether a file is an ONNX model, whole or not, by its name or its start. */
bool tn_is_onnx(const char *path, tn_bytes bytes);

/* Fills a model that has only been started. `folder` is NULL for one in memory. */
tn_status tn_onnx_read(tn_scope *s, tn_model *model, const tn_file *file, const char *folder);

/* The last step of reading a model that has nodes with no row: imports it once, to find their types. */
tn_status tn_onnx_find_site_types(tn_scope *s, tn_model *model);

struct sheet_import;

/* Renames an op that an earlier node became, if it has taken this node's name. */
tn_status tn_onnx_free_name(struct sheet_import *im, const tn_source_node *node);

/* Adds the ops for a node that has a row, and stores the one that gives its outputs. */
tn_status tn_onnx_import_node(struct sheet_import *im, const tn_source_node *node, tn_edge *inputs, uint32_t *result);

/* Whether the file gives the types of all the node's outputs. */
bool tn_onnx_declares_outputs(const tn_onnx_node *node);

/* Looks at the stand-in for an unbound node before it is added, and may change its op type. */
tn_status tn_onnx_note_unbound(struct sheet_import *im, const tn_source_node *node, tn_node_def *def,
                               const tn_dtype *outputs);

/* What a fed tensor of an ONNX node must be: as declared, else as its node would make it, else as the example. */
tn_status tn_onnx_describe_feed(struct sheet_import *im, const tn_tap *feed, tn_dtype *dtype, tn_shape *shape);

/* A node on its way into a graph. */
typedef struct tn_onnx_import {
  const tn_source_node *node;
  tn_graph *graph;
  const tn_edge *inputs; /* one for each link */
  struct importer *shared;
} tn_onnx_import;

tn_status tn_onnx_translate(tn_scope *s, const tn_onnx_import *import, uint32_t *result);

#endif
