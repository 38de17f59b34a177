/*
 * Gathers a batch's rows in bounded memory, and gives them back key by key, in
 * the order of the spec and then of arrival.
 */
#ifndef STREAMING_CUSTOM_KEY_ROWS_H
#define STREAMING_CUSTOM_KEY_ROWS_H

#include "operator/custom/custom.h"
#include "reject/result.h"

/* Distinct keys and their rows, valid during a visit. */
typedef struct KeyBlock
{
	Rows *keys;
	RowSpan spans[VECTOR_ROWS];
	Rows rows;			 /* may be more than a vector */
	bool last_continues; /* the next block starts with more rows of the last key */
} KeyBlock;

typedef struct KeyRows KeyRows;

extern KeyRows *key_rows_create(const CustomSpec *spec);

/* Forgets what a batch that failed has left. */
extern void key_rows_reset(KeyRows *gathered);
extern void key_rows_add(KeyRows *gathered, const Rows *rows);
extern void key_rows_drain(KeyRows *gathered, void (*visit)(void *arg, const KeyBlock *block), void *arg);

#endif
