/* A host, and the state of a call of it.
 *
 * check.c turns shapes into a tn_host_batch and picks a kernel: one of direct.c for a single call of plain arguments,
 * else run.c's, which gives ranges of positions to workers. row.c loops over them, with position.c for whatever is not
 * regular, and linked.c for arguments that hold pointers. */
#ifndef TENON_OPS_HOST_CALL_H
#define TENON_OPS_HOST_CALL_H

#include "ops/host/geometry.h"
#include "ops/host/host.h"
#include "ops/host/signature.h"

#define TN_HOST_KERNEL_OP "HostKernel"

/* What a context's hosts and plugins share: the user data of the op HostCall. */
typedef struct tn_host_commons {
  const tn_context *context;
  /* Recursive. Held while a handle is made or destroyed, whichever host it is for: planners such as FFTW's are not
   * safe from two threads. */
  pthread_mutex_t handle_lock;
  atomic_bool loads_packs; /* when a model needs one */
  pthread_mutex_t plugin_lock;
  TN_VECTOR(const void *) plugins; /* that have started */
} tn_host_commons;

tn_host_commons *tn_host_commons_of(tn_scope *s);

/* The values of one argument, over a run of positions. */
typedef struct tn_host_stream {
  const char *data;
  size_t stride;
} tn_host_stream;

enum { TN_MOST_DIRECT_ARGUMENTS = 3 };

/* Compiled calls for one of the commonest signatures. */
typedef struct tn_host_direct {
  tn_ctype result, arguments[TN_MOST_DIRECT_ARGUMENTS];
  void (*loop)(tn_code code, const tn_host_stream *arguments, void *results, size_t count);
  tn_kernel once; /* for a plain host; the call's params are the host */
} tn_host_direct;

typedef struct tn_handle_cache tn_handle_cache;
typedef struct tn_host_answerer tn_host_answerer;

/* What a parameter, or the result, was given when the host was made. */
typedef struct tn_host_helpers {
  tn_code release; /* of what is owned */
  tn_handle_cache *handles;
  tn_host_answerer *answerer;  /* of a callback */
  void *entry;                 /* which C calls here */
  _Atomic(tn_code) known_kind; /* the `release` of the last object that was found to suit */
} tn_host_helpers;

struct tn_host {
  tn_object object;
  tn_code code; /* or NULL */
  const tn_closure *closures;
  const tn_op *op;
  tn_attrs attrs; /* which every call has; they borrow from the host */
  /* HostCall as declared for this host alone, with the host as its user data. It needs no attrs, so an eager call that
   * no callback sees has none to verify. */
  tn_op own_op;
  const tn_host_direct *direct;
  bool is_regular; /* there are no strings, reported lengths, handles or links, and no array is rearranged */
  bool is_simple;  /* it is regular, and nothing is staged or checked */
  bool is_plain;   /* it is direct, and each parameter is nothing but an input or a closure */
  struct tn_host_batch *single; /* if it is simple, and one position of it is always the same in shape */

  tn_prototype prototype;
  tn_csignature signature;
  void *library;            /* or NULL */
  bool is_of_library;       /* the code is from a library that was named */
  tn_host_helpers *helpers; /* by parameter; the result too */
  tn_list inputs, outputs;
  tn_names callbacks;
  /* A guess at one call's time, from the last batch. It only sizes the threads' shares. */
  _Atomic uint64_t nanoseconds;
  tn_arena arena;
};

extern const tn_class tn_host_class;

/* The address of a function in a library, or NULL with an error that names both. */
tn_code tn_library_find(tn_scope *s, void *library, const char *library_name, const char *symbol);

/* The attrs of a call or a node, in `arena`: the host's, with `types` as _Tout, then those of `given` that are not. */
tn_status tn_host_join_attrs(tn_scope *s, tn_arena *arena, const tn_host *host, const tn_declared_types *types,
                             tn_attrs given, tn_attrs *joined);

/* The output types of a kernel whose node declares none. `room` may hold the one type. */
tn_declared_types tn_host_kernel_types(tn_attrs attrs, const tn_tensor *first_input, tn_dtype *room);

/* What `check` works out. */
typedef struct tn_host_batch {
  tn_host *host;
  tn_host_geometry geometry;
  tn_shape shape;
  size_t positions;
  /* The shape with neighbouring dimensions merged where every input allows it, innermost first; never empty. */
  int loop_rank;
  size_t *loop_dims;
  size_t *strides; /* in positions of each input, by dimension and then by input */
  tn_dtype *output_types;
} tn_host_batch;

tn_status tn_host_check(tn_call *call);
tn_status tn_host_run_batch(tn_call *call);

/* The error for running a host that has no code. */
tn_status tn_host_fail_codeless(tn_call *call, const tn_host *host);

/* Sets the fields from `direct` to `single`, for a host with code. */
tn_status tn_host_find_shortcuts(tn_scope *s, tn_host *host);

/* Puts the values of its closures and callbacks among a host's sizes. */
void tn_host_set_closures(const tn_host *host, tn_param_size *sizes);

/* The kernel for a simple host, one position and no conversion. */
tn_status tn_host_run_once(tn_call *call);

/* An input or an output over the whole batch, in its C type. */
typedef struct tn_host_column {
  char *data;
  size_t stride; /* the bytes of one position */
} tn_host_column;

/* A position's element of a string output, among the bytes that a worker has gathered. */
typedef struct tn_host_piece {
  const tn_text *text;
  size_t offset, length;
} tn_host_piece;

typedef struct tn_host_run {
  tn_call *call;
  const tn_host_batch *batch;
  tn_host_column *inputs, *outputs;
  const tn_param_size *largest; /* of any position, by parameter */
  int64_t **lengths;            /* by reporter and position */
  struct tn_host_worker **workers;
  _Atomic size_t first_failure; /* a position, or SIZE_MAX */
  bool is_guarded;
  uint8_t guard_seed;
} tn_host_run;

typedef struct tn_host_argument {
  tn_ccell cell;
  void *address; /* what is passed, unless that is by value */
  char *buffer;  /* if staged: `cell`, or larger */
  struct tn_host_guard *guard;
  uint64_t *key; /* of the handle in `address` */
} tn_host_argument;

/* Steps that repeat along a row. A copy from NULL writes zeros. */
typedef struct tn_host_copy {
  tn_host_stream to, from;
  size_t bytes;
} tn_host_copy;

typedef struct tn_host_advance {
  void **pointer;
  size_t stride;
} tn_host_advance;

/* One thread's part in a run. */
typedef struct tn_host_worker {
  tn_host_run *run;
  const tn_host *host;
  size_t position, failed_position;
  tn_host_geometry geometry;
  const char **cursors;        /* by input */
  tn_host_argument *arguments; /* by parameter; the result too */
  void **values;               /* for tn_csignature_call */
  tn_host_copy *copies;        /* room for one for each output, input and parameter */
  tn_host_advance *advances;   /* and for one for each parameter */
  tn_text strings;
  tn_fault fault;
} tn_host_worker;

static inline char *tn_host_output_at(const tn_host_worker *worker, size_t output) {
  const tn_host_column *column = &worker->run->outputs[output];
  return column->data + worker->position * column->stride;
}

/* Call the function for `count` positions along the innermost loop, or for one, from where the worker's cursors point.
 */
bool tn_host_run_row(tn_host_worker *worker, size_t count);
bool tn_host_call_position(tn_host_worker *worker);

/* The part of that from the call on, once the arguments are set, for a prototype that is linked. */
bool tn_host_call_linked(tn_host_worker *worker);

/* The steps after a call. The first frees a returned string, so it is taken whatever else is wrong. */
bool tn_host_collect_result(tn_host_worker *worker);
bool tn_host_collect_params(tn_host_worker *worker);

/* Gives the extents of an output with its reported lengths, which it verifies and notes. */
bool tn_host_read_lengths(tn_host_worker *worker, const tn_param *param, int64_t *dims);

/* Copies the bytes of one string of an output. */
bool tn_host_keep_text(tn_host_worker *worker, size_t output, size_t element, const char *bytes, size_t length);

/* Copies one field of each element between a parameter's buffer and a dense, row-major array of `dims`, which may be
 * less than the parameter's own. The parameter has extents. */
void tn_host_copy_field(const tn_param *param, const tn_param_size *size, const int64_t *dims, const tn_cfield *field,
                        char *buffer, char *dense, bool into_buffer);

/* The bytes that C is shown for a parameter. A list of strings that it reads is followed by NULL. */
static inline size_t tn_host_buffer_bytes(const tn_param *param, const tn_param_size *size) {
  if (param->is_indirect) return sizeof(char **);
  return (size_t)size->bytes + (param->type.ctype == TN_C_STRING && param->is_input ? sizeof(char *) : 0);
}

/* Gives an output the bytes of its input, or zeros if `input` is NULL. */
static inline void tn_host_start_output(void *output, const void *input, size_t bytes) {
  static const char zeros[16];
  if (input || bytes <= sizeof zeros)
    tn_copy_small(output, input ? input : zeros, bytes);
  else
    __builtin_memset(output, 0, bytes);
}

/* Fail unless the status at `value`, or each of the call just made, means success. */
bool tn_host_check_statuses(tn_host_worker *worker);
bool tn_host_check_status(const tn_param *param, const void *value, tn_fault *fault);
bool tn_host_is_success(const tn_param *param, tn_wide code);

/* Makes a fault the op's error, under the function's name and, unless it is SIZE_MAX, the position. */
tn_status tn_host_report(tn_call *call, const tn_host *host, tn_shape batch, size_t position, const tn_fault *fault);

/* For check_hosts: moves each buffer of a call between guard bytes; and afterwards verifies them and moves it back.
 * `function` is the subject of the message. */
bool tn_host_guards_enter(tn_host_worker *worker);
bool tn_host_guards_leave(tn_host_worker *worker, const char *function);

/* A cache for one handle parameter, which empties when the host's arena is freed. */
tn_handle_cache *tn_handle_cache_new(tn_scope *s, tn_arena *arena, const tn_maker *maker, tn_code make,
                                     tn_code destroy);

/* Gives a handle parameter one that suits the worker's present arguments; `is_new` is set if it had to be made. */
bool tn_handle_take(tn_host_worker *worker, const tn_param *param, bool *is_new);

/* Returns the handle that the worker holds, if any. */
void tn_handle_return(tn_host_worker *worker, const tn_param *param);

/* The objects that one call takes, each once. */
typedef struct tn_taken_objects {
  size_t count;
  struct tn_taken_object {
    struct tn_host_object *object;
    const tn_object *resource;
    const tn_param *param;
  } items[TN_MAX_PARAMS];
} tn_taken_objects;

/* Locks them and sets their arguments. On failure none is locked. */
bool tn_objects_lock(tn_host_worker *worker, tn_taken_objects *taken);
void tn_objects_unlock(const tn_taken_objects *taken);

/* After the call: notes what it released, and makes resources of all that it made, also if it fails for one. Unless
 * the buffers are intact, only the result is read. */
bool tn_objects_collect(tn_host_worker *worker, const tn_taken_objects *taken, bool is_intact);

/* Gives each callback of a host what answers it. */
tn_status tn_callbacks_bind(tn_scope *s, tn_host *host, size_t count, const tn_host_callback *given);

/* Calls the function, with the worker's scope for any callback that it makes, and fails with the first error in one. */
bool tn_callbacks_call(tn_host_worker *worker, tn_fault *fault);

#endif
