/* A host, and the state of a call of it.
 *
 * check.c turns shapes into a tn_host_batch and picks a kernel: one of direct.c for a single call of plain arguments,
 * else run.c's, which gives ranges of positions to workers. row.c loops over them, with position.c for whatever is not
 * regular. */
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
  bool is_regular;              /* there are no strings, reported lengths or handles, and no array is rearranged */
  bool is_simple;               /* it is regular, and nothing is staged or checked */
  bool is_plain;                /* it is direct, and each parameter is nothing but an input or a closure */
  struct tn_host_batch *single; /* if it is simple, and one position of it is always the same in shape */

  tn_prototype prototype;
  tn_csignature signature;
  tn_code release;           /* of an owned string */
  tn_handle_cache **handles; /* by parameter */
  tn_list inputs, outputs;
  /* A guess at one call's time, from the last batch. The one field that changes; it only sizes the threads' shares. */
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

/* Puts the values of its closures among a host's sizes. */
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

/* Call the function for `count` positions along the innermost loop, or for one, from where the worker's cursors point.
 */
bool tn_host_run_row(tn_host_worker *worker, size_t count);
bool tn_host_call_position(tn_host_worker *worker);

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

#endif
