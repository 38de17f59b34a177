/*
 * The changes to a vector of entries in a store that is not ordered.
 */
#ifndef STREAMING_KEPT_WRITES_H
#define STREAMING_KEPT_WRITES_H

#include "state/store.h"

/*
 * Makes each of some distinct keys go from its old value to its new one.  Either has
 * NULL data for none.  The old values must be copies, since this calls the store.
 */
extern void kept_write_changes(StateStore *store, const Records *keys, const Bytes *old_values, const Bytes *new_values);

/* Gives copies of the keys' values, in the current context. */
extern void kept_read_copies(StateStore *store, const Records *keys, Bytes *values);

#endif
