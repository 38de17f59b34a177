/*
 * The first rows of each key among those of one batch.
 */
#ifndef STREAMING_TOP_GATHER_H
#define STREAMING_TOP_GATHER_H

#include "operator/rank.h"
#include "operator/scratch.h"

typedef struct TopGather TopGather;

typedef struct Contender
{
	Bytes row;
	struct Contender *tie; /* the next that shares its place */
	int64 count;		   /* with those */
	int vector_row;		   /* where its values are until it is packed; then -1 */
	NullableDatum sort_values[FLEXIBLE_ARRAY_MEMBER];
} Contender;

/* A key's places, from the last to the first: the newest row is often the best. */
typedef struct Contenders
{
	Contender **places;
	int low;
	int high;
	int capacity;
	int64 rows;
	Contender *only; /* spares most keys an array */
} Contenders;

extern TopGather *top_gather_create(const RankSpec *spec, RecordType *key_type, Scratch *scratch);
extern void top_gather_add(TopGather *gather, const Rows *rows);

/* Its payloads are Contenders. */
extern KeyTable *top_gather_keys(const TopGather *gather);
extern void top_gather_reset(TopGather *gather);

/* Below 0 if a row of these columns comes before the contender, and 0 if they tie. */
extern int top_gather_compare(const TopGather *gather, const Vector *columns, int row, const Contender *contender);

#endif
