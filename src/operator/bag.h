/*
 * A bag: for each key, a multiset of rows, in an ordered store.
 *
 * An entry is one distinct row, byte for byte, with its count.  Its major position
 * is a hash of the row that no restart or restore changes, so changing one row
 * does not read the key's others.  Keys must come with their hashes.
 */
#ifndef STREAMING_BAG_H
#define STREAMING_BAG_H

#include "operator/operator.h"

typedef struct Bag Bag;

/* Up to VECTOR_ROWS entries, valid during a visit. */
typedef struct BagEntries
{
	Rows rows;					 /* their weights are the counts */
	uint16 origins[VECTOR_ROWS]; /* each one's place among the keys that were asked for */
	int64 notes[VECTOR_ROWS];	 /* if the bag has them */
	StatePosition positions[VECTOR_ROWS];
} BagEntries;

/* It must not use the bag that it visits. */
typedef void (*BagVisitor)(void *arg, const BagEntries *entries);

/*
 * Adds a store to an operator's state.  With a "note_name", each entry has a further
 * number for the operator's own use.  The bag lives in the current context.
 */
extern Bag *bag_create(OperatorState *state, const char *store_name, TupleDesc key, TupleDesc row, const char *note_name);

/*
 * Adds each row's weight to its count under its key; the rows may have further columns.
 * A weight of 0 only sets the note.  "notes" is NULL to leave them as they are, 0 in
 * a new entry.  "majors" is NULL, or in every call an order that depends on the
 * row alone, in place of the hash.  Counts the entries that change in the operator's metrics.
 */
extern void bag_change(Bag *bag, const Records *keys, const Rows *rows, const int64 *notes, const int64 *majors);

/* For each row of the last change, 1 if it made an entry, -1 if it removed one, and otherwise 0. */
extern const int8 *bag_growth(const Bag *bag);

/* Adds each row's weight to the note of its entry, which must exist.  Gives the entry's count, and the note that results. */
extern void bag_add_to_notes(Bag *bag, const Records *keys, const Rows *rows, int64 *counts, int64 *notes);

extern bool bag_is_empty(const Bag *bag);

/* Visits all entries of each key in turn, in order of position. */
extern void bag_scan(Bag *bag, const Records *keys, BagVisitor visitor, void *arg);

/* The same for the first entry of each key. */
extern void bag_scan_first(Bag *bag, const Records *keys, BagVisitor visitor, void *arg);

/* The same for the major positions from low[i] to high[i], and at most "limit" entries of each key. */
extern void bag_scan_range(Bag *bag, const Records *keys, const int64 *low, const int64 *high, int64 limit,
						   BagVisitor visitor, void *arg);

/* The major positions that these rows have where none are given. */
extern void bag_hash_rows(Bag *bag, const Rows *rows, int64 *majors);

#endif
