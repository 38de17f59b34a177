/*
 * Records, mostly few, each with a count, in order of arrival: the ways in which a
 * group's rows spell its key, or a value that its key decides.  Zeroes are an empty
 * tally.  Memory comes from "memory", which must be the same in each call.
 */
#ifndef STREAMING_AGGREGATES_TALLY_H
#define STREAMING_AGGREGATES_TALLY_H

#include "vector/record.h"

typedef struct Tally
{
	Bytes record;
	int64 count;
	struct Tally *next;
	struct TallyIndex *index; /* in the first entry, once many are searched */
} Tally;

extern void tally_add_slowly(Tally *tally, Bytes record, int64 weight, MemoryContext memory);

static inline void
tally_add(Tally *tally, Bytes record, int64 weight, MemoryContext memory)
{
	if (likely(tally->record.data != NULL && record_identical(tally->record, record)))
		tally->count += weight;
	else
		tally_add_slowly(tally, record, weight, memory);
}

/* The oldest record that is present, or one with NULL data. */
extern Bytes tally_first(const Tally *tally);

/* These leave garbage in the current context. */
extern void tally_write(const Tally *tally, RecordType *type, StringInfo out);
extern void tally_read(Tally *tally, RecordType *type, StringInfo in, MemoryContext memory);

/* The sum of the counts in what tally_write() gave. */
extern int64 tally_stored_total(StringInfo in);

#endif
