/*
 * Writing a batch's late and skipped rows to the table of option "rejects".
 */
#ifndef STREAMING_WORKER_REJECTS_H
#define STREAMING_WORKER_REJECTS_H

#include "catalog/definition.h"

/* Both do nothing for a query without the option. */
extern void batch_rejects_begin(const Definition *definition, int64 batch_id);
extern void batch_rejects_write(const Definition *definition);

/* After an error: did it come from writing the table? */
extern bool batch_rejects_failed(void);

/* The table's attribute number for each RejectsColumn, or 0 for one that it lacks. */
extern AttrNumber *definition_rejects_attnums(const Definition *definition);

#endif
