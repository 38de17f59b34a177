/*
 * The durable versions of a store, as deltas and snapshots in a table.  The
 * working copy is the provider's, which tells the journal of each change.
 */
#ifndef STREAMING_JOURNAL_H
#define STREAMING_JOURNAL_H

#include "state/changes.h"

typedef struct Journal Journal;

typedef struct StateSize
{
	int64 entries;
	int64 bytes; /* of keys and values */
} StateSize;

/* The journal's view of the working copy.  All functions get changes.arg. */
typedef struct WorkingCopy
{
	ChangeHandler changes;
	StateSize (*size)(void *arg);
	void (*scan)(void *arg, StateVisitor visitor, void *visitor_arg);
} WorkingCopy;

/* Loads a version into an empty working copy.  The journal lives in the current context. */
extern Journal *journal_open(const StateStoreId *id, const ChangeSchema *schema, const WorkingCopy *copy,
							 int64 version, bool read_only);

extern void journal_put(Journal *journal, const StateEntries *entries);
extern void journal_remove(Journal *journal, const Records *keys, const StatePosition *positions);
extern void journal_expire(Journal *journal, int64 time);

/* As in store.h. */
extern int64 journal_commit(Journal *journal);
extern void journal_maintain(Journal *journal, int64 oldest);

#endif
