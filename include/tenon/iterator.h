/* Iterators give one tensor after another. Like a variable, one is a scalar of type TN_RESOURCE that outlasts
 * tn_scope_reset and works the same eagerly and while tracing. Threads that share one each get different elements. */
#ifndef TENON_ITERATOR_H
#define TENON_ITERATOR_H

#include <tenon/tensor.h>

/* Makes an iterator over the slices of a concrete tensor along its first axis. */
TN_API tn_tensor *tn_iterator_over_rows(tn_scope *s, const tn_tensor *tensor);

/* Stores the next element, or leaves NULL at the end, after which it is not called again. It is given a child scope,
 * and no two calls overlap. A failure, also a NULL left by a call that failed, fails the op that asked; the next op
 * asks again. */
typedef tn_status (*tn_generator)(tn_scope *s, tn_tensor **element, void *user);

/* Makes an iterator over what `generator` gives. Each element must fit the type and shape of `spec`. */
TN_API tn_tensor *tn_iterator_new(tn_scope *s, const tn_tensor *spec, tn_generator generator, void *user,
                                  tn_destructor destroy);

/* Makes a spec, as for a signature, of any iterator whose elements fit the type and shape of `element`. `name` may be
 * NULL. */
TN_API tn_tensor *tn_iterator_spec(tn_scope *s, const tn_tensor *element, const char *name);

/* Takes the next element. Past the end, the op fails with TN_OUT_OF_RANGE, and so does a graph that runs it. */
TN_API tn_tensor *tn_iterator_next(tn_scope *s, tn_tensor *iterator);

/* A bool scalar, fit for a loop's condition: whether an element is left. A generator is asked for it ahead of time. */
TN_API tn_tensor *tn_iterator_has_next(tn_scope *s, tn_tensor *iterator);

#endif
