/*
 * Who holds the truth of a query's state, handing it to another, and discarding it.
 *
 * That is a durable provider itself, or else the journal, which all working
 * copies share and which needs none of their libraries.
 */
#ifndef STREAMING_CUSTODY_H
#define STREAMING_CUSTODY_H

#include "state/open.h"

/*
 * The provider through which to read the state of a query that uses this one:
 * "memory" for the journal.  It looks under the active snapshot, and raises an
 * error if only a library that cannot be loaded could tell.
 */
extern const KnownProvider *state_custodian(int32 query, const KnownProvider *provider);

/*
 * Hands one version of a query's stores from one custodian to another, and deletes
 * all others.  The StateRequest pointers give each store's id, schema, partitions and version.
 */
extern void state_move(int32 query, List *stores, const KnownProvider *from, const KnownProvider *to);

/* The two halves of that, for state that changes on its way.  The request names a store, a version and a custodian. */
typedef void (*StateFiller)(void *arg, StateStore *store);
extern void state_create_version(StateRequest request, StateFiller fill, void *arg);
extern void state_drop_from(int32 query, const KnownProvider *custodian);

/* Deletes all of a query's state, and at commit its files.  Its worker has gone. */
extern void state_discard(int32 query, const KnownProvider *provider);

/* The same, but spares the extension's own tables, which are about to be dropped. */
extern void state_discard_with_extension(int32 query, const KnownProvider *provider);

#endif
