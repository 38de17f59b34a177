/*
 * Waking queries when a writer commits.
 */
#ifndef STREAMING_WAKE_H
#define STREAMING_WAKE_H

/*
 * Wakes this database's queries that read the table.  Safe after commit: it
 * raises no error, waits for no lock, and does nothing without the preload.
 */
extern void wake_source_readers(Oid relid);

/* The launcher's part of that. */
extern void wake_relay(void);

typedef struct Readers
{
	int count;
	int place; /* of the slot's own query among them, from 0 */
} Readers;

/* Roughly which queries run a batch on a commit to one of the slot's sources.  Needs no lock. */
struct Slot;
extern Readers wake_count_readers(const struct Slot *slot);

/* Like the first, for a commit whose tables are not known. */
extern void wake_database(void);

/*
 * Has a scout visit this database soon, and see all that is committed by now.
 * Requests coalesce.  Safe after commit, and does nothing without the preload.
 */
extern void slots_request_scout(void);
extern void slots_request_scout_at_commit(void);

#endif
