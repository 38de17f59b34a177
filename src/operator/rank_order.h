/*
 * The order in which a ranking keeps the rows of a key.  It is the query's own,
 * and then an arbitrary one that a restore keeps, so that a row is found quickly
 * among any number that tie with it.  Different rows can still compare as equal.
 */
#ifndef STREAMING_RANK_ORDER_H
#define STREAMING_RANK_ORDER_H

#include "utils/sortsupport.h"

#include "operator/rank.h"
#include "operator/rank_page.h"

typedef struct RankOrder
{
	int nsorts;	  /* the query's own columns */
	int ncolumns; /* with those that break ties before the hash does */
	SortColumn *columns;
	SortSupport supports;
	int width;
	bool *is_hashed; /* for each column of a row */
	RecordType *type;
	Rows *unpacked;
	Vector *chosen;
} RankOrder;

extern RankOrder *rank_order_create(const RankSpec *spec);

/* The hash that goes with each row.  It is stored, so it leaves out the columns that hold OIDs. */
extern void rank_order_hash(RankOrder *order, const Rows *rows, uint32 *hashes);

/* These allocate in the current context.  The first says 0 for rows that tie in the query's order. */
extern int rank_order_compare_sorts(RankOrder *order, RankItem *a, RankItem *b);
extern int rank_order_compare(RankOrder *order, RankItem *a, RankItem *b);

/* An item that compares as this one does, with NULL for the columns that play no part. */
extern RankItem rank_order_separator(RankOrder *order, const RankItem *item);

#endif
