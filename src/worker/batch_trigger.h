/*
 * A query's trigger, which says when its batches run.
 */
#ifndef STREAMING_WORKER_BATCH_TRIGGER_H
#define STREAMING_WORKER_BATCH_TRIGGER_H

typedef enum BatchTriggerKind
{
	BATCH_ON_COMMIT,
	BATCH_ON_INTERVAL,
	BATCH_AVAILABLE_NOW,
	BATCH_ONCE
} BatchTriggerKind;

typedef struct BatchTrigger
{
	BatchTriggerKind kind;
	int64 interval; /* in microseconds */
} BatchTrigger;

extern BatchTrigger batch_trigger_parse(const char *text);

/* Text that reads back the same under any settings. */
extern char *batch_trigger_format(BatchTrigger trigger);

/* Does the query stop by itself? */
static inline bool
batch_trigger_ends(BatchTrigger trigger)
{
	return trigger.kind == BATCH_AVAILABLE_NOW || trigger.kind == BATCH_ONCE;
}

#endif
