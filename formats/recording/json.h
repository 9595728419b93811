/* Recorded ops as JSON. */
#ifndef TENON_FORMATS_RECORDING_JSON_H
#define TENON_FORMATS_RECORDING_JSON_H

#include "formats/recording/reader.h"

/* Appends a JSON string. A byte that is not UTF-8 becomes the character of its number. */
void tn_json_string(tn_text *text, const char *bytes, size_t length);
void tn_json_text(tn_text *text, const char *string);

/* Appends the op that was read last as an object. */
tn_status tn_json_op(tn_scope *s, tn_text *text, tn_reader *reader, size_t max_elements);

/* Appends one element of a concrete tensor, with the digits that tell it from all others. For a message, nan and inf
 * are bare words and a long string is cut; else they are JSON strings, and whole. */
void tn_json_element(tn_text *text, const tn_tensor *tensor, size_t element, bool for_message);

/* Appends the place of an element, as in "[1, 2]". */
void tn_json_place(tn_text *text, tn_shape shape, size_t element);

#endif
