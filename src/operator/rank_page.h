/*
 * The pages of a ranking's trees, in memory and as they are stored.
 */
#ifndef STREAMING_RANK_PAGE_H
#define STREAMING_RANK_PAGE_H

#include "runtime/compat.h"
#include "vector/record.h"

/* No page has this number; its entry holds the last number given out for a key that has pages. */
#define PAGE_COUNTER 0

typedef struct RankPage RankPage;

/* In a leaf, a row.  Above, a child, with a row that none of the child's precedes. */
typedef struct RankItem
{
	Bytes row;
	uint32 hash;
	int64 count; /* copies of the row, or of all rows under the child */
	int64 shown; /* how many of those are in the output */
	int64 child_number;
	RankPage *child; /* once it is read */
	Datum *values;	 /* of the columns that order it, once it has been compared */
	bool *nulls;
} RankItem;

struct RankPage
{
	bool is_leaf;
	bool is_dirty;
	int nitems;
	int capacity;
	Size size; /* about that of its stored form */
	RankItem *items;
};

static inline Bytes
bytes_copy_into(MemoryContext context, Bytes bytes)
{
	return (Bytes){memcpy(MemoryContextAlloc(context, bytes.length), bytes.data, bytes.length), bytes.length};
}

/* These allocate in the current context, and free nothing. */
extern RankPage *rank_page_create(bool is_leaf);
extern void rank_page_insert(RankPage *page, int at, const RankItem *item);
extern void rank_page_delete(RankPage *page, int at);

/* Moves the items from "first" on to the end of another page. */
extern void rank_page_move(RankPage *from, int first, RankPage *to);

/* Sets an item's counts to the page's sums. */
extern void rank_page_sum(const RankPage *page, RankItem *sums);

extern void rank_page_write(const RankPage *page, RecordType *type, StringInfo out);

/* The result does not point into "stored". */
extern RankPage *rank_page_read(Bytes stored, RecordType *type);

pg_noreturn extern void report_damaged_ranking(void);

#endif
