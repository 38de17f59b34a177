/*
 * Gathers a batch's weighted rows in bounded memory, and gives them back with
 * each key's together, in order within it.  Of rows that tie, additions are first.
 */
#ifndef STREAMING_CHANGE_SORTER_H
#define STREAMING_CHANGE_SORTER_H

#include "operator/rank_order.h"
#include "operator/scratch.h"

typedef struct ChangeSorter ChangeSorter;

/* Up to VECTOR_ROWS changes, valid during a visit. */
typedef struct SortedChanges
{
	Rows rows;
	uint32 hashes[VECTOR_ROWS]; /* from rank_order_hash() */
	Records new_keys;			/* those that no earlier change has */
	uint16 starts[VECTOR_ROWS]; /* the first row of each of them */
} SortedChanges;

typedef void (*ChangeVisitor)(void *arg, const SortedChanges *changes);

extern ChangeSorter *change_sorter_create(const RankSpec *spec, RankOrder *order, Scratch *scratch, ChangeVisitor visitor, void *arg);

/* Forgets what a batch that failed has left. */
extern void change_sorter_reset(ChangeSorter *sorter);
extern void change_sorter_add(ChangeSorter *sorter, const Rows *rows);
extern void change_sorter_drain(ChangeSorter *sorter);

#endif
