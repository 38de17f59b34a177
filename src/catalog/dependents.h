/*
 * Which queries an object belongs to, and how messages name them.
 *
 * Lists of queries hold Definition pointers.
 */
#ifndef STREAMING_DEPENDENTS_H
#define STREAMING_DEPENDENTS_H

#include "catalog/definition.h"

/* The OIDs of the views that hold a query: its SELECT, its sink's columns, and each source's. */
extern List *query_views(const Definition *definition);

/* The query that has this among its views, or NULL. */
extern Definition *query_of_view(Oid view);

extern List *queries_of_capture(int32 capture);

/* InvalidOid if the rule is gone. */
extern Oid relation_of_rule(Oid rule);

/* The queries that use these relations or their row types, however indirectly.  Locks none of their tables. */
extern List *queries_resting_on(List *relids);

/* As in: streaming queries "a", "b" */
extern char *queries_named(List *queries);
extern char *query_named(const Definition *query);

/* The calls that drop them, for a hint. */
extern char *queries_drop_calls(List *queries);

#endif
