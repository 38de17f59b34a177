/*
 * What the functions for one server do with a query of citus_create_query.
 */
#ifndef STREAMING_CITUS_GUARD_H
#define STREAMING_CITUS_GUARD_H

#include "catalog/definition.h"

/* Is this the coordinator's "NAME@shards", through which calls reach the other nodes? */
extern bool citus_guard_is_record(const Definition *definition);

/* Is this the name of a query of the cluster, or that of its record? */
extern bool citus_guard_owns_name(const char *name);

/* For a name that no query has here.  Raises an error if the cluster has one. */
extern void citus_guard_missing_query(const char *name);

/* Refuses an action on a second stage.  "function" does it for the whole cluster. */
extern void citus_guard_merge(const Definition *definition, const char *action, const char *function);

#endif
