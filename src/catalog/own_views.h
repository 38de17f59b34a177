/*
 * Finding the views of queries by their names, which start as in "source_7".
 * That also finds those which a restore has brought without their queries.
 */
#ifndef STREAMING_OWN_VIEWS_H
#define STREAMING_OWN_VIEWS_H

#include "nodes/pg_list.h"

/* The number of the query that a view is named after; 0 for any other relation. */
extern int32 own_view_query(Oid relid);

/* The same for a name in our schema. */
extern int32 own_view_name_query(const char *name);

/* The OIDs of all of them. */
extern List *own_views(void);

/* The table that a source's view reads; InvalidOid for any other view. */
extern Oid own_view_source_table(Oid view);

#endif
