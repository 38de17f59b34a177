/*
 * A cache in front of a key table, which finds a key's payload by arithmetic on
 * its columns, without packing, hashing or comparing it.
 *
 * It serves keys whose columns each take few values, evenly spaced: small ids,
 * windows, dates, and text that has a dictionary.  For others it costs next to
 * nothing.  Its memory is the table's, and a reset of the table empties it.
 */
#ifndef STREAMING_KEY_GRID_H
#define STREAMING_KEY_GRID_H

#include "vector/key_table.h"

typedef struct KeyGrid KeyGrid;

/* "key_type" is the table's, and was made from "key". */
extern KeyGrid *key_grid_create(KeyTable *table, RecordType *key_type, TupleDesc key);

/*
 * Gives the payloads of the rows whose keys it knows.  Returns the keys of the
 * others, as records_pack() does, or NULL if there are none.
 */
extern const Records *key_grid_find(KeyGrid *grid, const Vector *columns, int count, char **payloads);

/* Takes a pointer, not NULL, for each key that was just returned, and completes "payloads" with them. */
extern void key_grid_learn(KeyGrid *grid, char *const *found, char **payloads);

/* Both steps, for a table whose new payloads need nothing done.  "add" is key_table_add(), or stands for it. */
extern void key_grid_add(KeyGrid *grid, const Vector *columns, int count, char **payloads,
						 int (*add)(KeyTable *table, const Records *keys, char **payloads, uint16 *added));

#endif
