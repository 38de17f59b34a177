/*
 * A prefix scan over several stores that shows the prefixes in their order.
 */
#ifndef STREAMING_READ_AHEAD_H
#define STREAMING_READ_AHEAD_H

#include "state/store.h"

typedef struct ReadAhead ReadAhead;

/* Lives in the current context. */
extern ReadAhead *read_ahead_create(void);

/* The arrays must last until the scan is finished.  This ends the life of the last scan's values. */
extern void read_ahead_begin(ReadAhead *ahead, const Records *prefixes, const int64 *low, const int64 *high);

/* Once for each store that has some of the prefixes.  "origins" gives their places among all. */
extern void read_ahead_from(ReadAhead *ahead, StateStore *store, const Records *share, const uint16 *origins);

/* Visits the entries, as prefix_scan() does. */
extern void read_ahead_finish(ReadAhead *ahead, StateScanVisitor visitor, void *arg);

#endif
