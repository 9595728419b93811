/* Calling cached functions, making trace types, finding a trace among many, and tracing long chains. */
#include "support/bench.h"
#include <pthread.h>

enum { RESET_EVERY = 64, FEW_TRACES = 10, MOST_TRACES = 1000, LONG_CHAIN = 50000, SMALL_STACK = 256 << 10 };

static tn_context *context;
static tn_scope *s;

static tn_value add(tn_scope *body, tn_values arguments, void *user) {
  (void)user;
  return tn_add(body, tn_value_as_tensor(arguments.items[0]), tn_value_as_tensor(arguments.items[1]));
}

static tn_value first(tn_scope *body, tn_values arguments, void *user) {
  (void)body;
  (void)user;
  return arguments.items[0];
}

static void end_call(size_t number, const void *result) {
  if (!result) bench_require(s, false);
  if (number % RESET_EVERY == 0) tn_scope_reset(s);
}

typedef struct call {
  tn_function *function;
  tn_value x, y;
} call;

static void call_by_position(size_t times, void *user) {
  const call *c = user;
  for (size_t i = 0; i < times; i++) end_call(i, tn_function_call(s, c->function, TN_VALUES(c->x, c->y)));
}

static void call_by_name(size_t times, void *user) {
  const call *c = user;
  for (size_t i = 0; i < times; i++)
    end_call(i, tn_function_call_named(s, c->function, TN_VALUES(c->y, c->x), TN_NAMES("y", "x")));
}

static void compare_with_f(const char *name, bench_work work, const void *user, double target) {
  bench_compare(name, (bench_side){work, (void *)user, 0}, "F", bench_f, target);
}

static void bench_calls(void) {
  bench_heading("Calling a cached function of two scalar tensors");
  tn_tensor *spec = tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, NULL);
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.signature = TN_VALUES(spec, spec);
  call plain = {tn_function_new(s, "add", TN_NAMES("x", "y"), add, NULL, NULL, NULL),
                tn_retain(tn_tensor_scalar(s, TN_FLOAT32, 1)), tn_retain(tn_tensor_scalar(s, TN_FLOAT32, 2))};
  call typed = {tn_function_new(s, "add", TN_NAMES("x", "y"), add, &options, NULL, NULL), plain.x, plain.y};
  compare_with_f("by position", call_by_position, &plain, 4);
  compare_with_f("by position, with a signature", call_by_position, &typed, 4);
  compare_with_f("by name", call_by_name, &plain, 6);
  compare_with_f("by name, with a signature", call_by_name, &typed, 6);
  tn_release(plain.x);
  tn_release(plain.y);
}

static void make_key(size_t times, void *value) {
  for (size_t i = 0; i < times; i++) end_call(i, tn_trace_type_of(s, value));
}

static void bench_key(const char *name, tn_value value) {
  tn_retain(value);
  compare_with_f(name, make_key, value, 0);
  tn_release(value);
}

static tn_tensor *zeros(int64_t length) { return tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(length), NULL); }

static tn_value five_of(tn_tensor *(*make)(int64_t length)) {
  return tn_value_tuple(s, TN_VALUES(make(1), make(2), make(3), make(4), make(5)));
}

static tn_tensor *spec_of(int64_t length) { return tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, length), NULL); }
static tn_tensor *variable_of(int64_t length) { return tn_variable_new(s, zeros(length), NULL); }

static void bench_keys(void) {
  bench_heading("Making a key");
  bench_key("from 5 tensors", five_of(zeros));
  bench_key("from 5 specs", five_of(spec_of));
  bench_key("from 5 variables", five_of(variable_of));
  tn_value settings = tn_value_record(s, "Settings", TN_NAMES("steps", "mode"),
                                      TN_VALUES(tn_value_int(s, 3), tn_value_string(s, "fast")));
  tn_value keys[] = {tn_value_string(s, "rows"), tn_value_tuple(s, TN_VALUES(tn_value_int(s, 1), tn_value_int(s, 2)))};
  tn_value items[] = {tn_value_list(s, TN_VALUES(five_of(zeros), variable_of(2))), settings};
  bench_key("from a nest of 12 values", tn_value_dict(s, (tn_values){2, keys}, (tn_values){2, items}));
}

/* A function with `count` traces. Each look-up is for another one than the look-up before. */
typedef struct lookups {
  tn_function *function;
  size_t count, stride;
  tn_value traced_for[MOST_TRACES], arguments[MOST_TRACES];
} lookups;

static void call_traces(size_t times, void *user) {
  const lookups *l = user;
  for (size_t i = 0; i < times; i++)
    for (size_t k = 0, calls = 0; k < l->count; k += l->stride)
      end_call(calls++, tn_function_call(s, l->function, TN_VALUES(l->arguments[k])));
}

static void find_graphs(size_t times, void *user) {
  const lookups *l = user;
  tn_scope *own = tn_scope_new(context);
  for (size_t i = 0; i < times; i++)
    for (size_t k = 0; k < l->count; k++)
      if (!tn_function_graph(own, l->function, TN_VALUES(l->traced_for[k]))) bench_require(own, false);
  tn_scope_free(own);
}

static void fill(lookups *l, size_t count, bool by_subtype) {
  l->function = tn_function_new(s, "first", TN_NAMES("x"), first, NULL, NULL, NULL);
  l->count = count;
  l->stride = 1;
  for (size_t i = 0; i < count; i++) {
    l->arguments[i] = tn_retain(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0, (int64_t)i + 1), NULL));
    l->traced_for[i] = tn_retain(by_subtype ? spec_of((int64_t)i + 1) : l->arguments[i]);
  }
  find_graphs(1, l);
  call_traces(1, l);
  bench_require(s, tn_function_trace_count(l->function) == count);
}

static void empty(const lookups *l) {
  for (size_t i = 0; i < l->count; i++) {
    tn_release(l->arguments[i]);
    tn_release(l->traced_for[i]);
  }
}

static void bench_lookups(const char *title, bool by_subtype) {
  static lookups few, many;
  bench_heading(title);
  fill(&few, FEW_TRACES, by_subtype);
  fill(&many, MOST_TRACES, by_subtype);
  bench_side calling_few = {call_traces, &few, FEW_TRACES};
  bench_compare("finding each graph in turn", (bench_side){find_graphs, &many, MOST_TRACES}, "among 10",
                (bench_side){find_graphs, &few, FEW_TRACES}, 2);
  /* No target: this also runs 1,000 plans in turn, which are more than a scope keeps at hand. */
  bench_compare("calling each in turn", (bench_side){call_traces, &many, MOST_TRACES}, "among 10", calling_few, 0);
  many.stride = MOST_TRACES / FEW_TRACES;
  bench_compare("calling 10 of them in turn", (bench_side){call_traces, &many, FEW_TRACES}, "among 10", calling_few, 2);
  empty(&few);
  empty(&many);
}

static tn_value chain(tn_scope *body, tn_values arguments, void *length) {
  tn_tensor *x = tn_value_as_tensor(arguments.items[0]), *y = x;
  for (size_t i = 0; i < *(size_t *)length; i++) y = i % 2 ? tn_add(body, y, x) : tn_multiply(body, y, x);
  return y;
}

/* The first call of a new function traces it, runs the passes and makes the plan. A short chain is made as often as it
 * goes into the long one, so that a busy machine disturbs the turns of both alike. */
static void trace_chain(size_t times, void *length) {
  for (size_t i = 0; i < times * (LONG_CHAIN / *(size_t *)length); i++) {
    tn_scope *own = tn_scope_new(context);
    tn_function *f = tn_function_new(own, "chain", TN_NAMES("x"), chain, NULL, length, NULL);
    bench_require(own, tn_function_apply(own, f, TN_LIST(tn_tensor_scalar(own, TN_FLOAT32, 0.5))));
    tn_scope_free(own);
  }
}

static void *bench_chains(void *unused) {
  size_t short_length = LONG_CHAIN / 10, long_length = LONG_CHAIN;
  bench_heading("Tracing, passes and planning, on a 256 KB stack");
  bench_compare("a chain of 50,000 nodes", (bench_side){trace_chain, &long_length, 0}, "5,000 nodes",
                (bench_side){trace_chain, &short_length, 10}, 15);
  return unused;
}

int main(void) {
  context = tn_context_new(NULL);
  s = tn_scope_new(context);
  bench_calls();
  bench_keys();
  bench_lookups("A look-up among 1,000 traces of full shapes", false);
  bench_lookups("A look-up among 1,000 traces of partial shapes", true);

  pthread_attr_t small;
  pthread_t thread;
  bench_require(s, !pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, SMALL_STACK) &&
                       !pthread_create(&thread, &small, bench_chains, NULL) && !pthread_join(thread, NULL));
  pthread_attr_destroy(&small);
  tn_scope_free(s);
  tn_context_free(context);
}
