/*
 * The stored form of a key's first rows, and of a chunk of rows that tie.
 */
#ifndef STREAMING_TOP_ENTRY_H
#define STREAMING_TOP_ENTRY_H

#include "vector/record.h"

#define NO_CHUNK 0

/* A row, and in a key's entry the rows that share its place. */
typedef struct TopItem
{
	Bytes stored; /* the row's stored form */
	int64 ties;
	int64 chunk; /* the newest that holds some of those */
} TopItem;

/* The link is the batch that wrote a key's entry, or the chunk before this one. */
extern void top_entry_begin(StringInfo out, int64 link);
extern void top_entry_add(StringInfo out, const TopItem *item);

/* Returns the link.  An entry with NULL data has no items, and gives -1. */
extern int64 top_entry_open(Bytes entry, StringInfo in);
extern bool top_entry_next(StringInfo in, TopItem *item);

/* These convert rows, and return their argument or a copy in "memory". */
extern Bytes top_row_of(RecordType *type, Bytes stored, MemoryContext memory);
extern Bytes top_stored_form(RecordType *type, Bytes row, MemoryContext memory);

#endif
