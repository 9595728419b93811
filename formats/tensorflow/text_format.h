/* The text format of protocol buffers, to and from the binary one, as a message's descriptor directs. */
#ifndef TENON_FORMATS_TENSORFLOW_TEXT_FORMAT_H
#define TENON_FORMATS_TENSORFLOW_TEXT_FORMAT_H

#include "formats/proto.h"

/* Whether the first word of a text is a field of that message. */
bool tn_text_format_starts_as(tn_string text, const ProtobufCMessageDescriptor *type);

/* Appends the binary form of a text. Fields that the descriptor lacks are skipped. An error gives line and column. */
tn_status tn_text_format_parse(tn_scope *s, const ProtobufCMessageDescriptor *type, tn_string text, tn_text *binary);

/* Appends the text form of a message that protobuf-c has packed. */
tn_status tn_text_format_print(tn_scope *s, const ProtobufCMessageDescriptor *type, tn_bytes binary, tn_text *text);

#endif
