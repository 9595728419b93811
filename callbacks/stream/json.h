/* The JSON inside events: flat objects of numbers, strings and lists of strings. */
#ifndef TENON_CALLBACKS_STREAM_JSON_H
#define TENON_CALLBACKS_STREAM_JSON_H

#include "callbacks/stream/support.h"

/* Appends text as UTF-8, taking a byte that is not as Latin-1; and the same as a JSON string. */
void tn_stream_append_utf8(tn_stream_buffer *buffer, const char *text);
void tn_stream_append_json(tn_stream_buffer *buffer, const char *text);

typedef enum tn_member_kind { TN_MEMBER_INTEGER, TN_MEMBER_TEXT, TN_MEMBER_TEXTS } tn_member_kind;

/* A member to look for. One that is absent keeps what it has. */
typedef struct tn_member {
  const char *key;
  tn_member_kind kind;
  int64_t integer;  /* the number; or the count of the texts */
  const char *text; /* texts follow each other, each with its NUL */
} tn_member;

/* Reads an object, whose strings it unescapes in place. Other members are skipped. */
bool tn_stream_read_json(char *json, size_t count, tn_member *members);

#endif
