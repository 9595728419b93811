#include "ops/resample/ops.h"

tn_status tn_register_resample_ops(tn_scope *s) {
  TN_TRY(tn_register_colour_ops(s));
  TN_TRY(tn_register_crop_ops(s));
  TN_TRY(tn_register_draw_ops(s));
  TN_TRY(tn_register_patch_ops(s));
  TN_TRY(tn_register_resize_ops(s));
  TN_TRY(tn_register_suppression_ops(s));
  return tn_register_warp_ops(s);
}
