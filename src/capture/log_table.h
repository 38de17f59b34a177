/*
 * Creating and dropping change logs, with the sequences of their ids.
 */
#ifndef STREAMING_LOG_TABLE_H
#define STREAMING_LOG_TABLE_H

#include "catalog/capture.h"

/* On each of our tables; it calls streaming.vet_row(). */
#define VET_TRIGGER "streaming_vet_row"

/* Is there a relation of a name that this capture's log would take? */
extern bool log_table_name_is_taken(int32 capture);

/* Sets the table's change_log and chunk_ids.  The caller is the extension's owner. */
extern void log_table_create(CapturedTable *table);

/* Gives a log that a restore has created its sequence. */
extern void log_table_note_restored(Oid log);

/* Drops whichever of the two is left.  A log that a subscription needs is only emptied. */
extern void log_table_remove(Oid log, Oid sequence);

/* The OIDs of all change logs, also those that capture nothing. */
extern List *log_tables(void);

/* InvalidOid if the log has none. */
extern Oid log_table_sequence(Oid log);

extern bool log_table_is_subscribed(Oid log);

#endif
