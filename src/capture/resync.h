/*
 * Noticing that a subscription copies rows which a query has had before.
 */
#ifndef STREAMING_CAPTURE_RESYNC_H
#define STREAMING_CAPTURE_RESYNC_H

#include "catalog/capture.h"

/* For a subscription's worker that is about to capture rows of a table or leaf partition. */
extern void resync_note_rows(const CapturedTable *table, Oid leaf);

/* For a query that registers: what subscriptions have put in the table so far is its past. */
extern void resync_note_past(const CapturedTable *table, int32 query);

/* The names, as String nodes, of the subscriptions that have brought a query rows of a source.  They may be gone. */
extern List *resync_past_subscriptions(int32 query, Oid table);

extern void resync_forget(int32 query);

#endif
