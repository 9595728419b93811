/* Text from users and files, made safe for the place that it goes to. */
#ifndef TENON_FORMATS_ESCAPE_H
#define TENON_FORMATS_ESCAPE_H

#include "executor/base/text.h"
#include <tenon/io.h>

/* Appends all of `string` as tn_escape writes it. */
void tn_text_escape(tn_text *text, tn_escaping escaping, tn_string string);

/* The same in double quotes. A string of more than `limit` bytes is cut after a character, and true is returned. */
bool tn_text_quote(tn_text *text, tn_escaping escaping, tn_string string, size_t limit);

#endif
