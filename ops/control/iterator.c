/* Iterators over a tensor's rows or a generator. */
#include "executor/run/trace.h"
#include "executor/tensor/resource.h"
#include "ops/builtin.h"
#include <tenon/iterator.h>

typedef struct iterator {
  const tn_context *context;
  tn_tensor *rows; /* or NULL, with a generator */
  atomic_size_t next_row;

  tn_generator generator;
  void *user;
  tn_destructor destroy;
  pthread_mutex_t lock; /* over what follows; not held while the generator runs */
  pthread_cond_t is_free;
  pthread_t runner;
  bool is_running, has_ended;
  tn_tensor *ahead; /* generated and not yet taken */
} iterator;

static void destroy_iterator(void *object) {
  iterator *it = object;
  tn_release(it->rows);
  tn_release(it->ahead);
  pthread_cond_destroy(&it->is_free);
  pthread_mutex_destroy(&it->lock);
  if (it->destroy) it->destroy(it->user);
  tn_free(it->context, it);
}

static const tn_resource_kind iterator_kind = TN_RESOURCE_KIND("iterator", destroy_iterator);

/* The spec of an iterator's elements; NULL for any other tensor, and where the graph does not say. */
static const tn_tensor *element_of(const tn_tensor *handle) {
  const tn_tensor *content = handle->dtype == TN_RESOURCE ? tn_tensor_content(handle) : NULL;
  return content ? tn_tensor_content(content) : NULL;
}

static iterator *new_iterator(tn_scope *s) {
  iterator *it = tn_allocate_zeroed(s, 1, sizeof *it);
  if (!it) return NULL;
  it->context = s->context;
  it->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  it->is_free = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  return it;
}

/* An iterator's content is a variant that holds the element's spec, so that even a symbolic one cannot pass for a
 * variable. The caller owns it. */
static tn_tensor *new_content(tn_scope *s, tn_dtype dtype, tn_shape shape) {
  if (dtype == TN_RESOURCE) {
    tn_fail(s, TN_UNSUPPORTED, "an iterator cannot give resources");
    return NULL;
  }
  tn_tensor *element = tn_spec_new(s, dtype, shape, NULL, NULL);
  tn_tensor *content = element ? tn_spec_new(s, TN_VARIANT, TN_SCALAR, NULL, element) : NULL;
  tn_release(element);
  return content;
}

/* Takes over `it`. */
static tn_tensor *publish(tn_scope *s, iterator *it, tn_dtype dtype, tn_shape shape) {
  tn_tensor *content = new_content(s, dtype, shape);
  if (!content) {
    destroy_iterator(it);
    return NULL;
  }
  tn_tensor *handle = tn_resource_make(s, &iterator_kind, it, content);
  tn_release(content);
  return tn_scope_keep(s, handle);
}

tn_tensor *tn_iterator_spec(tn_scope *s, const tn_tensor *element, const char *name) {
  if (!s || !element) {
    tn_fail_null(s, "the element's spec");
    return NULL;
  }
  tn_tensor *content = new_content(s, element->dtype, element->shape);
  tn_tensor *spec = content ? tn_spec_new(s, TN_RESOURCE, TN_SCALAR, name, content) : NULL;
  tn_release(content);
  return tn_scope_adopt(s, spec);
}

static tn_status check_source(tn_scope *s, const tn_tensor *source, bool is_rows) {
  if (!s || !source) return tn_fail_null(s, is_rows ? "the tensor" : "the spec, or the generator,");
  if (s->trace)
    return tn_fail(s, TN_FAILED_PRECONDITION,
                   "an iterator cannot be made while tracing, since all calls would share it; pass it as an argument");
  if (is_rows && !source->data) return tn_fail_not_concrete(s, source, 0);
  if (is_rows && source->shape.rank == 0)
    return tn_fail(s, TN_INVALID_ARGUMENT, "a scalar has no rows to iterate over");
  return TN_OK;
}

static tn_shape row_shape(const tn_tensor *rows) { return (tn_shape){rows->shape.rank - 1, rows->shape.dims + 1}; }

tn_tensor *tn_iterator_over_rows(tn_scope *s, const tn_tensor *tensor) {
  iterator *it = check_source(s, tensor, true) ? NULL : new_iterator(s);
  if (!it) return NULL;
  it->rows = tn_tensor_keep(s, tensor);
  if (it->rows) return publish(s, it, tensor->dtype, row_shape(tensor));
  destroy_iterator(it);
  return NULL;
}

tn_tensor *tn_iterator_new(tn_scope *s, const tn_tensor *spec, tn_generator generator, void *user,
                           tn_destructor destroy) {
  tn_status status = check_source(s, generator ? spec : NULL, false);
  iterator *it = status ? NULL : new_iterator(s);
  if (!it) {
    if (destroy) destroy(user);
    return NULL;
  }
  it->generator = generator;
  it->user = user;
  it->destroy = destroy;
  return publish(s, it, spec->dtype, spec->shape);
}

/* Each of the next two says whether an element is left, and with `element` takes it; the caller then owns it. */

static tn_status advance_rows(tn_call *call, iterator *it, bool *is_left, tn_tensor **element) {
  size_t count = (size_t)it->rows->shape.dims[0], row = atomic_load(&it->next_row);
  while (element && row < count && !atomic_compare_exchange_weak(&it->next_row, &row, row + 1)) {
  }
  *is_left = row < count;
  if (!element || !*is_left) return TN_OK;
  *element = tn_tensor_view(call->scope, it->rows, row * (it->rows->count / count), row_shape(it->rows));
  return *element ? TN_OK : tn_call_status(call);
}

static tn_status generate(tn_call *call, const iterator *it, tn_tensor **element) {
  tn_scope *child = tn_call_scope(call);
  if (!child) return tn_call_status(call);
  uint64_t serial = child->work->error_serial;
  tn_tensor *given = NULL;
  tn_status status = it->generator(child, &given, it->user);
  if (status) return tn_fail_unexplained(child, status, serial, "the generator");
  /* A NULL that comes of a failed call must not pass for the end. */
  if (!given) return child->work->error_serial == serial ? TN_OK : tn_error_code(child);
  if (!given->data) return tn_call_fail(call, TN_INVALID_ARGUMENT, "the generator gave a tensor that has no value");
  const tn_tensor *spec = element_of(call->inputs[0]);
  if (given->dtype != spec->dtype || !tn_shape_covers(spec->shape, given->shape))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the generator gave %s%s, but its spec is %s%s",
                        tn_dtype_name(given->dtype), TN_SHAPE_TEXT(given->shape), tn_dtype_name(spec->dtype),
                        TN_SHAPE_TEXT(spec->shape));
  *element = tn_tensor_keep(call->scope, given);
  return *element ? TN_OK : tn_call_status(call);
}

static tn_status advance_generator(tn_call *call, iterator *it, bool *is_left, tn_tensor **element) {
  pthread_mutex_lock(&it->lock);
  if (it->is_running && pthread_equal(it->runner, pthread_self())) {
    pthread_mutex_unlock(&it->lock);
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "a generator asks its own iterator for an element");
  }
  while (it->is_running) pthread_cond_wait(&it->is_free, &it->lock);
  tn_status status = TN_OK;
  if (!it->ahead && !it->has_ended) {
    it->is_running = true;
    it->runner = pthread_self();
    pthread_mutex_unlock(&it->lock);
    tn_tensor *generated = NULL;
    status = generate(call, it, &generated);
    pthread_mutex_lock(&it->lock);
    it->is_running = false;
    it->ahead = generated;
    it->has_ended = !status && !generated;
    pthread_cond_broadcast(&it->is_free);
  }
  *is_left = it->ahead != NULL;
  if (element) {
    *element = it->ahead;
    it->ahead = NULL;
  }
  pthread_mutex_unlock(&it->lock);
  return status;
}

static tn_status advance(tn_call *call, bool *is_left, tn_tensor **element) {
  iterator *it = tn_input_resource(call, 0, &iterator_kind);
  if (!it) return tn_call_status(call);
  return it->rows ? advance_rows(call, it, is_left, element) : advance_generator(call, it, is_left, element);
}

static tn_status check_is_iterator(tn_call *call) {
  if (!tn_tensor_content(call->inputs[0]) || element_of(call->inputs[0])) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "its input is a variable, not an iterator");
}

static tn_status check_next(tn_call *call) {
  TN_TRY(check_is_iterator(call));
  const tn_attr *shapes = tn_call_attr(call, "output_shapes");
  if (call->output_count != 1 || shapes->count != 1)
    return tn_call_fail(call, TN_UNSUPPORTED, "an element is one tensor, but there are %zu types and %zu shapes",
                        call->output_count, shapes->count);
  return tn_call_set_shape(call, 0, shapes->as.shapes[0]);
}

static tn_status run_next(tn_call *call) {
  bool is_left = false;
  tn_tensor *element = NULL;
  TN_TRY(advance(call, &is_left, &element));
  return is_left ? tn_call_give(call, 0, element) : tn_call_fail(call, TN_OUT_OF_RANGE, "the iterator is at its end");
}

static tn_status check_has_next(tn_call *call) {
  TN_TRY(check_is_iterator(call));
  return tn_call_set_shape(call, 0, TN_SCALAR);
}

static tn_status run_has_next(tn_call *call) { return advance(call, tn_call_output(call, 0), NULL); }

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_STATEFUL | TN_OP_MAKES_OUTPUTS, "IteratorGetNext", "iterator: resource", "components: output_types",
              "output_types: list(type), output_shapes: list(shape)", check_next, run_next),
    TN_OP_ROW(TN_OP_STATEFUL, "IteratorHasNext", "iterator: resource", "has_next: bool", NULL, check_has_next,
              run_has_next),
};

tn_status tn_register_iterator_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }

tn_tensor *tn_iterator_next(tn_scope *s, tn_tensor *handle) {
  const tn_tensor *element = handle ? element_of(handle) : NULL;
  if (s && element)
    return tn_apply_literal(s, "IteratorGetNext", TN_LIST(handle),
                            TN_ATTRS(tn_attr_list("output_types", TN_ATTR_TYPE, 1, &element->dtype),
                                     tn_attr_list("output_shapes", TN_ATTR_SHAPE, 1, &element->shape)));
  if (handle)
    tn_fail(s, TN_INVALID_ARGUMENT, "tn_iterator_next needs an iterator, not a %s",
            handle->dtype == TN_RESOURCE ? "variable" : "tensor");
  else
    tn_fail_null(s, "the iterator");
  if (s) tn_trace_spoil(s);
  return NULL;
}

tn_tensor *tn_iterator_has_next(tn_scope *s, tn_tensor *handle) {
  return tn_apply_literal(s, "IteratorHasNext", TN_LIST(handle), TN_NO_ATTRS);
}
