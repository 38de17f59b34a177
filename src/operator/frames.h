/*
 * Window functions over rows that only arrive.  See docs/design/frames.md.
 */
#ifndef STREAMING_FRAMES_H
#define STREAMING_FRAMES_H

#include "operator/rank.h"

enum
{
	FRAMES_WAITING,
	FRAMES_PARTITIONS,
	FRAMES_PAGES,
	FRAMES_STORES
};

typedef enum EdgeKind
{
	EDGE_UNBOUNDED,
	EDGE_ROWS,
	EDGE_GROUPS, /* also the CURRENT ROW of a RANGE */
	EDGE_TIME
} EdgeKind;

/* A frame's start or end. */
typedef struct FrameEdge
{
	EdgeKind kind;
	int64 offset; /* negative for PRECEDING */

	/* For an interval whose length varies, of which "offset" is the longest; else NULL. */
	Const *interval;
	Oid in_range;
} FrameEdge;

typedef enum CallKind
{
	CALL_AGGREGATE,
	CALL_ROW_NUMBER,
	CALL_RANK,
	CALL_DENSE_RANK,
	CALL_SHIFT, /* lag and lead */
	CALL_NTH_VALUE,
	CALL_LAST_VALUE
} CallKind;

/* Its arguments are Consts, or Vars that read the input. */
typedef struct FrameCall
{
	CallKind kind;
	FrameEdge start;
	FrameEdge end;
	int exclusion; /* FRAMEOPTION_EXCLUDE_* */
	Aggref *aggref;
	int column;		/* the value that it picks */
	Node *fallback; /* lag's default, or NULL */
	int64 offset;	/* from the row, or from its frame's start */
} FrameCall;

static inline bool
call_has_frame(const FrameCall *call)
{
	return call->kind == CALL_AGGREGATE || call->kind == CALL_NTH_VALUE || call->kind == CALL_LAST_VALUE;
}

/* What must be known after a row before its results are final. */
typedef struct Lookahead
{
	int64 rows;
	int64 groups;
	int64 time;
} Lookahead;

#define NEEDS_ALL_HISTORY (-1)

/* It must last as long as the operator. */
typedef struct FramesSpec
{
	TupleDesc input;
	int nkeys;
	Expiry due;		/* when a row has its place in its partition */
	Expiry closing; /* when a partition can get no more rows */
	int nsorts;		/* the first is the column of "due" */
	SortColumn *sorts;
	int ncalls; /* their results follow the input's columns */
	FrameCall *calls;
	Lookahead ahead;
	int64 look_back; /* for how long a row matters to later ones, or NEEDS_ALL_HISTORY */
	bool native_aggregates;
} FramesSpec;

/* When the watermark is "length" past the time at which a row is due. */
static inline Expiry
frames_due_after(const FramesSpec *spec, int64 length)
{
	Expiry expiry = spec->due;

	expiry.lag = time_plus(expiry.lag, length);
	return expiry;
}

extern Operator *frames_create(const FramesSpec *spec, RowConsumer *output);

/* Does this aggregate call share its work between rows? */
extern bool frames_call_is_incremental(const Operator *self, int call);

/* Removes the pages of partitions that state_ttl has dropped. */
extern void frames_forget(Operator *self, const Records *keys);

/* Passes on each row once it is due, which for a key that closes gives whole partitions.  Reads no calls or sorts. */
extern Operator *closed_partitions_create(const FramesSpec *spec, RowConsumer *output);

/* For either operator. */
extern List *frames_readers(const OperatorState *state, const FramesSpec *spec);

#endif
