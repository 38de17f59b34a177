/*
 * The rows of each key that lie at a range of places in some order, over
 * weighted input.  See docs/design/ranking.md.
 */
#ifndef STREAMING_RANK_H
#define STREAMING_RANK_H

#include "operator/state_reader.h"

#define RANK_NO_END PG_INT64_MAX

enum
{
	RANK_ROOTS,
	RANK_PAGES,
	RANK_STORES
};

typedef struct SortColumn
{
	int column; /* from 0 */
	Oid sortop;
	bool nulls_first;
} SortColumn;

typedef struct RankSpec
{
	TupleDesc columns; /* of the input and the output */
	int nkeys;		   /* the leading columns, whose types must have a default ordering */
	int nsorts;		   /* with none, all rows of a key tie */
	SortColumn *sorts;
	int64 first;	/* the first place in the output, from 0 */
	int64 end;		/* the place after the last, or RANK_NO_END */
	bool with_ties; /* are the rows that tie with the last one output too? */
	bool is_dense;	/* with ties and from the first place: do rows that tie take one place together? */
	Expiry expiry;	/* of a key; see key_eviction.h */
} RankSpec;

extern Operator *rank_create(const RankSpec *spec, RowConsumer *output);

/* "columns" gives the names. */
extern StateReader *rank_reader_create(const OperatorState *state, int store, TupleDesc columns);

#endif
