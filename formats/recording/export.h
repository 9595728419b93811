/* What the exports share. */
#ifndef TENON_FORMATS_RECORDING_EXPORT_H
#define TENON_FORMATS_RECORDING_EXPORT_H

#include "formats/file.h"
#include "formats/recording/reader.h"

/* A file that is written in pieces, and appears whole or not at all. Starts zeroed. */
typedef struct tn_output {
  tn_text text; /* append here, then spill */
  tn_text path;
  tn_file_writer file;
  bool is_open;
} tn_output;

/* `name` is a file of the folder `path`; or NULL if `path` is the file. */
tn_status tn_output_begin(tn_scope *s, tn_output *output, const char *path, const char *name);

/* Writes out the text so far, if it is long. */
tn_status tn_output_spill(tn_scope *s, tn_output *output);

/* As tn_file_end; also for an output that was never begun. */
tn_status tn_output_end(tn_scope *s, tn_output *output, tn_status status);

tn_status tn_export_tfdbg2(tn_scope *s, tn_reader *reader, const char *folder);

#endif
