/* The fuzz targets. Each takes any bytes, and aborts if the library breaks a promise; libFuzzer and the suite in this
 * folder both call them through fuzz_run. */
#ifndef TENON_TESTS_FUZZ_H
#define TENON_TESTS_FUZZ_H

#include <tenon/tenon.h>

typedef void fuzz_function(tn_scope *s, const uint8_t *bytes, size_t length);

typedef struct fuzz_target {
  const char *name; /* also that of its folder in corpus/ */
  fuzz_function *function;
  void (*prepare)(tn_scope *s); /* once for each context; may be NULL */
  bool has_threads;
} fuzz_target;

fuzz_function fuzz_prototype, fuzz_graph, fuzz_saved_model, fuzz_checkpoint, fuzz_npy, fuzz_csv, fuzz_literal,
    fuzz_recording, fuzz_stream, fuzz_flow, fuzz_example, fuzz_wav, fuzz_image, fuzz_ops, fuzz_layers;
void require_engines(tn_scope *s);
void require_image_ops(tn_scope *s);

/* The target of that name, or NULL. */
const fuzz_target *fuzz_find(const char *name);

/* Runs one input on a new scope with low limits, and aborts if a block is left over. */
void fuzz_run(const fuzz_target *target, const uint8_t *bytes, size_t length);

/* For a target that has threads: a context like that of the run in hand, but with three. */
tn_context *fuzz_threaded_context(void);

/* Frees the contexts and the scratch folder that runs share. */
void fuzz_finish(void);

/* What a broken promise is printed after, such as a seed. */
extern char fuzz_subject[32];

#define require(condition, ...) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, __VA_ARGS__))
_Noreturn void fuzz_fail(const char *file, int line, const char *format, ...) TN_PRINTF(3);

/* Returns `succeeded`, after requiring an error with a message where that is false. */
bool went_well(tn_scope *s, bool succeeded);

/* Whether the last error is one of a limit, which any valid input may meet. */
bool met_limit(const tn_scope *s);

/* Reads a text or a tensor to its end, so that a sanitizer sees it. */
void touch_text(const char *text);
void touch_tensor(const tn_tensor *tensor);

/* Whether `tensor` has the type of `spec`, and a shape that it allows. */
bool fits_spec(const tn_tensor *tensor, const tn_tensor *spec);

/* Equal types, shapes and elements. NaN equals NaN, -0 differs from +0, and opaque elements always agree. */
bool tensors_agree(const tn_tensor *a, const tn_tensor *b);
bool numbers_agree(double a, double b);

/* A path in the scratch folder, valid until the fourth call after. */
const char *fuzz_path(const char *name);
void fuzz_write(const char *name, const void *bytes, size_t length);
void fuzz_remove(const char *name);

/* A copy of exactly that size, for the caller to change and free. */
uint8_t *fuzz_copy(const uint8_t *bytes, size_t length);

/* Seeded choices. */
typedef struct dice {
  uint64_t state;
} dice;

dice dice_from(const uint8_t *bytes, size_t length);
uint64_t roll(dice *d, uint64_t limit);
int64_t roll_between(dice *d, int64_t least, int64_t most);
static inline bool one_in(dice *d, uint64_t count) { return roll(d, count) == 0; }
#define ONE_OF(d, type, ...) ((type[]){__VA_ARGS__}[roll(d, sizeof((type[]){__VA_ARGS__}) / sizeof(type))])

/* Any type but the opaque ones. */
tn_dtype roll_dtype(dice *d);

/* A tensor of small numbers or strings; if `is_wild`, with extreme ones among them. NULL past a limit. */
tn_tensor *roll_tensor(tn_scope *s, dice *d, tn_dtype dtype, tn_shape shape, bool is_wild);

/* A spec for `tensor` that may forget some of its dimensions, or its rank. */
tn_tensor *roll_spec(tn_scope *s, dice *d, const tn_tensor *tensor);

/* An integer at the edge of some type. */
int64_t roll_extreme(dice *d);

#endif
