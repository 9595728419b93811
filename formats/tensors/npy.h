#ifndef TENON_FORMATS_TENSORS_NPY_H
#define TENON_FORMATS_TENSORS_NPY_H

#include "formats/file.h"

/* As tn_npy_parse. Lets go of a mapped file's pages as it passes them. */
tn_tensor *tn_npy_decode(tn_scope *s, const tn_file *file);

#endif
