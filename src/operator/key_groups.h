/*
 * The rows of one vector, grouped by key.
 */
#ifndef STREAMING_KEY_GROUPS_H
#define STREAMING_KEY_GROUPS_H

#include "vector/key_table.h"

#define END_OF_GROUP PG_UINT16_MAX

typedef struct KeyGroups
{
	Records keys;			   /* each once; they point into those that were given */
	uint16 first[VECTOR_ROWS]; /* for each of those, a row */
	uint16 next[VECTOR_ROWS];  /* for each row, another with its key, or END_OF_GROUP */
	KeyTable *table;
} KeyGroups;

/* Lives in the current context. */
extern KeyGroups *key_groups_create(RecordType *key_type);
extern void key_groups_fill(KeyGroups *groups, const Records *keys);

#endif
