/* Text files as editors and shells save them: UTF-8, or UTF-16 with its mark, and with any line ends. */
#ifndef TENON_FORMATS_LINES_H
#define TENON_FORMATS_LINES_H

#include "executor/base/text.h"
#include "formats/file.h"

bool tn_is_utf16(const tn_file *file);

/* Appends the text from byte `*at` on as UTF-8, with '\n' as its only line end and no NUL, and moves `*at` past it. It
 * takes all that is left, or else `least` bytes and on to the end of a word or cell. */
tn_status tn_lines_decode(tn_scope *s, const tn_file *file, size_t *at, size_t least, tn_text *text);

#endif
