/*
 * Telling a key's first row from its repeats, with a store of the keys seen.
 */
#ifndef STREAMING_SEEN_KEYS_H
#define STREAMING_SEEN_KEYS_H

#include "operator/expiry.h"

typedef struct SeenKeys SeenKeys;

/* The key is a row's first columns.  It expires by its first row. */
extern SeenKeys *seen_keys_create(TupleDesc key, Expiry expiry);

/* Stores the keys that are new, and lists their first rows; returns how many. */
extern int seen_keys_add(SeenKeys *seen, StateStore *store, const Rows *rows, uint16 *selected);

/* The same, but the keys are kept aside until seen_keys_end_trial(), and the store is only read. */
extern int seen_keys_try(SeenKeys *seen, StateStore *store, const Rows *rows, uint16 *selected);
extern void seen_keys_end_trial(SeenKeys *seen);

/* Forgets the keys of these rows. */
extern void seen_keys_remove(SeenKeys *seen, StateStore *store, const Rows *rows);

#endif
