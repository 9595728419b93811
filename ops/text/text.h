/* The text pack: the ops on strings that need RE2, ICU or FarmHash. */
#ifndef TENON_OPS_TEXT_TEXT_H
#define TENON_OPS_TEXT_TEXT_H

#include "shim.h"
#include <string.h>
#include <tenon/kit.h>
#include <tenon/plugin.h>

tn_status register_cross_ops(tn_scope *s);
tn_status register_hash_ops(tn_scope *s);
tn_status register_regex_ops(tn_scope *s);
tn_status register_unicode_ops(tn_scope *s);

/* SipHash-2-4, which TensorFlow calls strong. */
uint64_t keyed_hash(const int64_t key[2], tn_string text);

#endif
