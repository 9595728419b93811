#include "image.h"
#include <tenon/plugin.h>

TN_PLUGIN(tn_register_image_ops)
