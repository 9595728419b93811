/* What each file of this folder registers. */
#ifndef TENON_OPS_SIGNAL_OPS_H
#define TENON_OPS_SIGNAL_OPS_H

#include "ops/builtin.h"

tn_status tn_register_fourier_ops(tn_scope *s);
tn_status tn_register_speech_ops(tn_scope *s);
tn_status tn_register_wav_ops(tn_scope *s);

#endif
