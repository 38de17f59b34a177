/*
 * idle_timeout: the watermark of a quiet source follows the clock.
 */
#ifndef STREAMING_IDLE_H
#define STREAMING_IDLE_H

#include "lib/stringinfo.h"

#include "worker/worker.h"
#include "worker/writers.h"

/* What the clock means for one look at the sources. */
typedef struct IdleLook
{
	TimestampTz now;
	OldestWriter writer;
	Timestamp watermark; /* that the next batch may use, or NO_WATERMARK */
	Timestamp *marks;	 /* of each source, or NULL if none is quiet */
} IdleLook;

/* Sets worker->idleness from the logs, if a source has an idle_timeout.  The rest do nothing without it. */
extern void idle_recover(Worker *worker, int64 oldest_batch, const OffsetEntry *unfinished);

/* Comes before a look's transaction, since it may wait for the network. */
extern void idle_ask_publishers(const Worker *worker);

/* Comes before the offsets are read, and may replace the active snapshot. */
extern IdleLook idle_begin_look(const Worker *worker);
extern void idle_find_watermark(const Worker *worker, const Offsets *latest, IdleLook *look);

/* Would a batch with the look's watermark emit or evict something? */
extern bool idle_needs_batch(const Worker *worker, const IdleLook *look);

/* Notes what the look chose, and when to look again.  "entry" is the batch about to run, or NULL. */
extern void idle_end_look(const Worker *worker, const Offsets *latest, const IdleLook *look, const OffsetEntry *entry);

/* When the clock next calls for a look; DT_NOEND for never. */
extern TimestampTz idle_next_look(const Worker *worker);

/* Raises the sources' marks, for the progress of a batch, to where the clock has taken them. */
extern void idle_report_marks(const Worker *worker, const OffsetEntry *entry, Timestamp *marks);

extern void idle_write_handover(const Worker *worker, StringInfo out);
extern void idle_read_handover(const Worker *worker, StringInfo in);

#endif
