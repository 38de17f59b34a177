/*
 * A hash table that numbers distinct keys from 0, in order of arrival, and
 * keeps a payload for each.  It is scratch space for one batch: it only grows,
 * until it is reset.  Keys and payloads never move.
 */
#ifndef STREAMING_KEY_TABLE_H
#define STREAMING_KEY_TABLE_H

#include "vector/record.h"

typedef struct KeyTable KeyTable;

/* Payloads start as zeroes, at a MAXALIGN boundary. */
extern KeyTable *key_table_create(RecordType *key_type, Size payload_size);

/*
 * Finds or adds each key, and gives its payload.  Lists in "added" the
 * positions among "keys" of those that were new, and returns how many.
 */
extern int key_table_add(KeyTable *table, const Records *keys, char **payloads, uint16 *added);

/* Gives each key's payload, or NULL. */
extern void key_table_find(KeyTable *table, const Records *keys, char **payloads);

extern int64 key_table_count(const KeyTable *table);

/*
 * Gives up to VECTOR_ROWS keys, with their hashes and payloads, from number
 * "first" on.  The result is valid until the next call.
 */
extern const Records *key_table_read(KeyTable *table, int64 first, char **payloads);

extern Size key_table_memory(const KeyTable *table);

/* Holds all that grows.  It may be given another parent that lasts as long as the table. */
extern MemoryContext key_table_context(const KeyTable *table);

/* The size of the new slots that adding a vector of so many keys would allocate; mostly 0. */
extern int64 key_table_growth(const KeyTable *table, int more_keys);

/* Changes whenever a reset frees anything. */
extern uint64 key_table_generation(const KeyTable *table);

/* Empties it, in a time that does not depend on how large it once was. */
extern void key_table_reset(KeyTable *table);

#endif
