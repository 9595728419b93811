/* Single elements as text: what literals and CSV cells have in common. */
#ifndef TENON_FORMATS_TENSORS_ELEMENT_H
#define TENON_FORMATS_TENSORS_ELEMENT_H

#include "executor/base/memory.h"
#include "executor/tensor/tensor.h"
#include <string.h>

/* The narrowest of bool, int32, int64, float32 and complex64 that `word` is written as; TN_NO_DTYPE if it is none. */
tn_dtype tn_element_dtype(tn_string word);

/* The later of two types in the order above, with TN_NO_DTYPE first and TN_STRING last. */
tn_dtype tn_element_wider(tn_dtype a, tn_dtype b);

/* Stores `word` as an element of a new tensor of a plain type, or says why it does not fit. */
tn_status tn_element_store(tn_scope *s, tn_tensor *tensor, size_t index, tn_string word);

/* Fails with `word` in quotes, followed by the complaint. */
tn_status tn_fail_word(tn_scope *s, tn_string word, const char *format, ...) TN_PRINTF(3);

/* Seals a new tensor and hands it to the scope if `status` is TN_OK; else releases it. */
tn_tensor *tn_element_finish(tn_scope *s, tn_tensor *tensor, tn_status status);

static inline bool tn_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool tn_is_among(char c, const char *set) { return c && strchr(set, c); }

/* Whether `word` is `lower` in any case of ASCII letters. */
bool tn_word_is(tn_string word, const char *lower);

#endif
