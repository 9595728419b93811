/* What the tests of host calls share. The suite exports its functions, so a prototype finds them by name. */
#ifndef TENON_TESTS_OPS_HOST_HOSTS_H
#define TENON_TESTS_OPS_HOST_HOSTS_H

#include "tests/support/support.h"

#define LIBM "libm.so.6"
#define LIBC "libc.so.6"
#define BLAS "libopenblas.so.0"

#define f32(shape, ...) tensor_of(TN_FLOAT32, shape, __VA_ARGS__)
#define f64(shape, ...) tensor_of(TN_FLOAT64, shape, __VA_ARGS__)
#define i32(shape, ...) tensor_of(TN_INT32, shape, __VA_ARGS__)
#define spec(dtype, shape) tn_tensor_spec(s, dtype, shape, NULL)

/* A vector of strings; and a scalar of any bytes. */
#define texts(...) texts_from((const char *[]){__VA_ARGS__, NULL})
tn_tensor *texts_from(const char *const *texts);
tn_tensor *bytes_of(const char *bytes, size_t length);

/* Opens a host that must open; `library` is NULL for the suite's own functions. */
tn_host *open_host(const char *library, const char *prototype);

/* Opens and calls a host, and gives its first output or NULL. */
#define apply(library, prototype, ...) tn_host_apply(s, open_host(library, prototype), TN_LIST(__VA_ARGS__))

/* A graph that calls a host, and gives all its outputs; NULL if the trace fails. */
tn_graph *trace_host(const tn_host *host, tn_list inputs);

/* Records all from now on; and ends that, to give the graph of a model with its host calls replayed. */
tn_recorder *start_recording(const char *path);
tn_graph *replay_model(tn_recorder *recorder, const char *recorded, const char *model_path);

#endif
