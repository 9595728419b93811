/* Exports the six event files that TensorBoard's Debugger V2 reads. */
#include "formats/crc32c.h"
#include "formats/escape.h"
#include "formats/recording/export.h"
#include "formats/recording/json.h"
#include "formats/recording/pairing.h"
#include "formats/tensorflow/debug_event.pb-c.h"
#include "formats/tensorflow/tensor_proto.h"
#include <inttypes.h>

/* The set exists for a reader once its metadata does, so that file is finished last. */
enum { SOURCE_FILES, STACK_FRAMES, GRAPHS, EXECUTION, TRACES, METADATA, FILE_COUNT };

/* A reader takes one set from a folder, so an export has fixed names and replaces the one before. */
static const char *const file_names[FILE_COUNT] = {"tfdbg_events.0.tenon.source_files",
                                                   "tfdbg_events.0.tenon.stack_frames",
                                                   "tfdbg_events.0.tenon.graphs",
                                                   "tfdbg_events.0.tenon.execution",
                                                   "tfdbg_events.0.tenon.graph_execution_traces",
                                                   "tfdbg_events.0.tenon.metadata"};

enum { MODE_FULL_HEALTH = 4, MODE_SHAPE = 5, SHAPE_DIMS = 6, MOST_FIGURES = 11 };

typedef struct exporter {
  tn_scope *s;
  tn_reader *reader;
  tn_output files[FILE_COUNT];
  tn_pairing graphs, nodes; /* those that have been declared; a node's `taken` is the id of its first output */
  size_t tensor_ids;
  tn_arena memory; /* for one op */
  tn_text text;
  double now;
  int mode;
} exporter;

static tn_status write_event(exporter *e, int file, TnPb__DebugEvent *event) {
  event->wall_time = e->now;
  e->text.length = 0;
  TN_TRY(tn_proto_pack(e->s, event, &e->text));
  tn_text *out = &e->files[file].text;
  uint64_t length = e->text.length;
  tn_put_fixed(out, sizeof length, length);
  tn_put_fixed(out, sizeof(uint32_t), tn_crc32c_mask(tn_crc32c(0, &length, sizeof length)));
  tn_text_append(out, e->text.bytes, length);
  tn_put_fixed(out, sizeof(uint32_t), tn_crc32c_mask(tn_crc32c(0, e->text.bytes, length)));
  return tn_output_spill(e->s, &e->files[file]);
}

/* A reader wants UTF-8, and splits an input's name at its one colon. What would upset it becomes %XX. */
static char *plain_name(exporter *e, const char *name) {
  e->text.length = 0;
  tn_text_escape(&e->text, TN_ESCAPE_PERCENT, (tn_string){strlen(name), name});
  if (tn_text_status(e->s, &e->text) != TN_OK) return NULL;
  return e->text.length ? tn_arena_text(e->s, &e->memory, e->text.bytes, e->text.length) : "(unnamed)";
}

/* The figures that stand for a value in the export's mode; an empty message if it has none. */
static TnPb__Tensor *summary_of(exporter *e, const tn_recorded_value *value, double id) {
  double count = tn_shape_is_known(value->shape);
  for (int i = 0; i < value->shape.rank; i++) count *= (double)TN_MAX(value->shape.dims[i], 0);
  double figures[MOST_FIGURES] = {id, value->dtype, value->shape.rank, count};
  int64_t length = 4 + SHAPE_DIMS;
  if (e->mode == MODE_SHAPE) {
    int skipped = TN_MAX(value->shape.rank - SHAPE_DIMS, 0);
    for (int i = skipped; i < value->shape.rank; i++) figures[4 + i - skipped] = (double)value->shape.dims[i];
  } else if (value->has_health) {
    tn_health h;
    if (tn_reader_health(e->s, e->reader, value, &h) != TN_OK) return NULL;
    const uint64_t counts[] = {h.negative_infinities, h.positive_infinities, h.nans, h.negatives, h.zeros, h.positives};
    memcpy(figures, (double[]){id, -1, value->dtype, value->shape.rank, count}, 5 * sizeof(double));
    for (size_t i = 0; i < TN_COUNT_OF(counts); i++) figures[5 + i] = (double)counts[i];
    length = MOST_FIGURES;
  } else {
    return TN_PROTO_NEW(e->s, &e->memory, tensor);
  }
  TnPb__Tensor *summary = TN_PROTO_NEW(e->s, &e->memory, tensor);
  if (!summary) return NULL;
  summary->dtype = TN_PB__DATA_TYPE__DT_DOUBLE;
  summary->tensor_shape = tn_shape_to_proto(e->s, &e->memory, (tn_shape){1, &length});
  summary->n_double_val = (size_t)length;
  summary->double_val = tn_arena_copy(e->s, &e->memory, figures, (size_t)length, sizeof *figures);
  return summary->tensor_shape && summary->double_val ? summary : NULL;
}

static int64_t eager_id(uint64_t op, uint64_t output) { return (int64_t)(((op + 1) << 16) + output); }

static tn_status write_execution(exporter *e, const tn_recorded_op *op) {
  TnPb__Execution execution = TN_PB__EXECUTION__INIT;
  execution.op_type = plain_name(e, op->op_type);
  execution.num_outputs = (int32_t)op->output_count;
  execution.tensor_debug_mode = e->mode;
  execution.n_input_tensor_ids = op->input_count;
  execution.n_output_tensor_ids = execution.n_tensor_protos = op->output_count;
  execution.input_tensor_ids = tn_arena_zeroed(e->s, &e->memory, op->input_count, sizeof(int64_t));
  execution.output_tensor_ids = tn_arena_allocate(e->s, &e->memory, op->output_count, sizeof(int64_t));
  execution.tensor_protos = tn_arena_allocate(e->s, &e->memory, op->output_count, sizeof(TnPb__Tensor *));
  if (!execution.op_type || !execution.input_tensor_ids || !execution.output_tensor_ids || !execution.tensor_protos)
    return tn_failure(e->s);
  for (size_t i = 0; i < op->input_count; i++)
    if (op->inputs[i]->maker_name)
      execution.input_tensor_ids[i] = eager_id(op->inputs[i]->maker, op->inputs[i]->maker_output);
  for (size_t i = 0; i < op->output_count; i++) {
    execution.output_tensor_ids[i] = eager_id(op->index, i);
    if (!(execution.tensor_protos[i] = summary_of(e, op->outputs[i], -1))) return tn_failure(e->s);
  }
  TnPb__DebugEvent event = TN_PB__DEBUG_EVENT__INIT;
  event.execution = &execution;
  return write_event(e, EXECUTION, &event);
}

static tn_status declare_graph(exporter *e, const tn_recorded_op *op, char *graph_id) {
  if (tn_pairing_find(&e->graphs, "", graph_id, 0)) return TN_OK;
  TnPb__DebuggedGraph graph = TN_PB__DEBUGGED_GRAPH__INIT;
  graph.graph_id = graph_id;
  graph.graph_name = plain_name(e, op->graph_name);
  if (!graph.graph_name || !tn_pairing_add(e->s, &e->graphs, "", graph_id, 0)) return tn_failure(e->s);
  TnPb__DebugEvent event = TN_PB__DEBUG_EVENT__INIT;
  event.debugged_graph = &graph;
  return write_event(e, GRAPHS, &event);
}

static tn_status declare_node(exporter *e, const tn_recorded_op *op, char *graph_id, char *name) {
  TN_TRY(declare_graph(e, op, graph_id));
  TnPb__GraphOpCreation node = TN_PB__GRAPH_OP_CREATION__INIT;
  node.op_type = plain_name(e, op->op_type);
  node.op_name = name;
  node.graph_id = graph_id;
  node.num_outputs = (int32_t)op->output_count;
  node.n_input_names = op->input_count;
  node.n_output_tensor_ids = op->output_count;
  node.input_names = tn_arena_allocate(e->s, &e->memory, op->input_count, sizeof(char *));
  node.output_tensor_ids = tn_arena_allocate(e->s, &e->memory, op->output_count, sizeof(int32_t));
  if (!node.op_type || !node.input_names || !node.output_tensor_ids) return tn_failure(e->s);
  for (size_t i = 0; i < op->input_count; i++) {
    const tn_recorded_value *input = op->inputs[i];
    const char *maker = input->maker_name ? plain_name(e, input->maker_name) : "(not recorded)";
    node.input_names[i] = maker ? tn_arena_printf(e->s, &e->memory, "%s:%" PRIu64, maker, input->maker_output) : NULL;
    if (!node.input_names[i]) return tn_failure(e->s);
  }
  for (size_t i = 0; i < op->output_count; i++) node.output_tensor_ids[i] = (int32_t)++e->tensor_ids;
  TnPb__DebugEvent event = TN_PB__DEBUG_EVENT__INIT;
  event.graph_op_creation = &node;
  return write_event(e, GRAPHS, &event);
}

/* TensorBoard cannot look up an op whose graph has an underscore in its id. */
static tn_status write_traces(exporter *e, const tn_recorded_op *op) {
  char *graph_id = tn_arena_printf(e->s, &e->memory, "graph%" PRIu64, op->graph_id), *name = plain_name(e, op->name);
  tn_series *node = graph_id && name ? tn_pairing_add(e->s, &e->nodes, "", name, op->graph_id) : NULL;
  if (!node) return tn_failure(e->s);
  if (!node->taken) {
    node->taken = e->tensor_ids + 1;
    TN_TRY(declare_node(e, op, graph_id, name));
  }
  for (size_t i = 0; i < op->output_count; i++) {
    if (op->outputs[i]->dtype == TN_NO_DTYPE || (e->mode == MODE_FULL_HEALTH && !op->outputs[i]->has_health)) continue;
    TnPb__GraphExecutionTrace trace = TN_PB__GRAPH_EXECUTION_TRACE__INIT;
    trace.tfdbg_context_id = graph_id;
    trace.op_name = name;
    trace.output_slot = (int32_t)i;
    trace.tensor_debug_mode = e->mode;
    if (!(trace.tensor_proto = summary_of(e, op->outputs[i], (double)(node->taken + i)))) return tn_failure(e->s);
    TnPb__DebugEvent event = TN_PB__DEBUG_EVENT__INIT;
    event.graph_execution_trace = &trace;
    TN_TRY(write_event(e, TRACES, &event));
  }
  return TN_OK;
}

static tn_status write_events(exporter *e, const char *folder) {
  const tn_recording_info *info = &e->reader->recording->info;
  for (int file = 0; file < FILE_COUNT; file++)
    TN_TRY(tn_output_begin(e->s, &e->files[file], folder, file_names[file]));
  double start = e->now = (double)info->start_time * 1e-9;
  TnPb__DebugMetadata metadata = TN_PB__DEBUG_METADATA__INIT;
  metadata.tensorflow_version = "Tenon " TN_VERSION;
  metadata.file_version = "debug.Event:1";
  if (!(metadata.tfdbg_run_id = tn_arena_printf(e->s, &e->memory, "%" PRIx64, info->start_time)))
    return tn_failure(e->s);
  TnPb__DebugEvent event = TN_PB__DEBUG_EVENT__INIT;
  event.debug_metadata = &metadata;
  TN_TRY(write_event(e, METADATA, &event));

  for (const tn_recorded_op *op;;) {
    TN_TRY(tn_reader_next(e->s, e->reader, &op));
    if (!op) return TN_OK;
    tn_arena_rewind(e->s->context, &e->memory, NULL);
    e->now = start + (info->has_times ? (double)(op->start + op->duration) * 1e-9 : (double)op->index * 1e-6);
    TN_TRY(op->graph_name ? write_traces(e, op) : write_execution(e, op));
  }
}

tn_status tn_export_tfdbg2(tn_scope *s, tn_reader *reader, const char *folder) {
  exporter e = {.s = s,
                .reader = reader,
                .text.context = s->context,
                .mode = reader->recording->info.level == TN_RECORD_STRUCTURE ? MODE_SHAPE : MODE_FULL_HEALTH};
  tn_status status = write_events(&e, folder);
  for (int file = 0; file < FILE_COUNT; file++) status = tn_output_end(s, &e.files[file], status);
  tn_pairing_free(s->context, &e.graphs);
  tn_pairing_free(s->context, &e.nodes);
  tn_arena_free(s->context, &e.memory);
  tn_text_free(&e.text);
  return status;
}
