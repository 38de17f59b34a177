/*
 * Limiting the copy of a distributed table to the rows that a batch can join.
 */
#ifndef STREAMING_CITUS_KEYS_H
#define STREAMING_CITUS_KEYS_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

/* Only those rows of a table matter in which a column equals one of an input's. */
typedef struct CopyKeys
{
	char *condition; /* on the table, with an array of the keys as $1 */
	Oid key_type;
	char *input; /* the name of its tuplestore */
	AttrNumber input_column;
} CopyKeys;

/* NULL if the query joins that FROM item by no such equality. */
extern CopyKeys *copy_keys_find(Query *query, int index);

/* Returns false if there are too many to be worth sending. */
extern bool copy_keys_collect(const CopyKeys *keys, QueryEnvironment *environment, Datum *array);

#endif
