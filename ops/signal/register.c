#include "ops/signal/ops.h"

tn_status tn_register_signal_ops(tn_scope *s) {
  TN_TRY(tn_register_fourier_ops(s));
  TN_TRY(tn_register_speech_ops(s));
  return tn_register_wav_ops(s);
}
