/*
 * The first rows of each key in some order, over input that only gains rows.
 * No other row is kept.  See docs/design/ranking.md.
 */
#ifndef STREAMING_TOP_H
#define STREAMING_TOP_H

#include "operator/rank.h"

/* A batch reads all the places of each key that it has rows for. */
#define TOP_MAX_PLACES 100000

typedef enum TopOutput
{
	TOP_FINAL,	  /* a key's rows, as it is evicted */
	TOP_BY_KEY,	  /* all the rows of each key that changes */
	TOP_WEIGHTED, /* the rows that enter and leave */
} TopOutput;

typedef struct TopSpec
{
	/* With ties, rows that tie share the place of the first, and are in or out together. */
	RankSpec rank;
	bool is_numbered; /* does the output end in a bigint, the row's place from 1? */
	TopOutput output;
	Expiry expiry;			 /* of a key, from its first row */
	RowConsumer *superseded; /* with TOP_BY_KEY, or NULL: gets each key that changes */
} TopSpec;

enum
{
	TOP_ENTRIES,
	TOP_TIES
};

extern Operator *top_create(const TopSpec *spec, RowConsumer *output);

/* "columns" gives the names. */
extern StateReader *top_reader_create(const OperatorState *state, int store, TupleDesc columns);

#endif
