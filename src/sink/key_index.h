/*
 * The index through which a keyed sink finds its rows.
 */
#ifndef STREAMING_SINK_KEY_INDEX_H
#define STREAMING_SINK_KEY_INDEX_H

#include "fmgr.h"

#include "sink/sorter.h"
#include "sink/target.h"

typedef struct SinkKeyIndex
{
	Oid oid; /* InvalidOid where no index could help: all rows are then read */

	/* Its leading columns, or those that it hashes, as positions in the spec. */
	int ncolumns;
	int *columns;
	bool is_hashed;
	bool is_exact;		 /* do rows that tie in "order" have the same key? */
	bool is_replaceable; /* did we make it, and can a key be too long for it? */
	bool is_identifying; /* for SINK_WEIGHTED: is it unique, so that its columns tell a row? */
	SinkOrder *order;	 /* the order in which to probe it */

	bool *by_bytes; /* for each hashed column: does it pass through streaming.hash_bytes()? */
	TupleDesc hashed_desc;
	FmgrInfo hash_function;
} SinkKeyIndex;

/* The best index that the table has, or NULL. */
extern SinkKeyIndex *sink_key_index_find(const SinkTarget *target);

/* Did we make it? */
extern bool sink_key_index_is_ours(Relation index);

/* Would a batch fail for want of an index, if those with these OIDs were gone? */
extern bool sink_key_index_would_lack(const SinkTarget *target, List *dropped);

/* The best index, or an error.  Gives a stand-in if no key column can be hashed, as when there is none. */
extern SinkKeyIndex *sink_key_index_require(const SinkTarget *target);

/* The expression of a hashed index, with a prefix before each column's name. */
extern char *sink_key_index_expression(const SinkTarget *target, const SinkKeyIndex *index, const char *prefix);

/* The command that creates an index, or NULL if none can be made. */
extern char *sink_key_index_command(const SinkTarget *target, bool unique);

/* Might this row's key be too long for an entry of an index that is not hashed? */
extern bool sink_key_index_overflows(const SinkKeyIndex *index, const SinkRow *row);

/* Replaces the index by a hashed one.  The table must not be open. */
extern void sink_key_index_replace(const SinkTarget *target, const SinkKeyIndex *index);

/* What a hashed index holds for this row.  Leaves garbage in the current context. */
extern int32 sink_key_index_hash(SinkKeyIndex *index, const SinkRow *row);

#endif
