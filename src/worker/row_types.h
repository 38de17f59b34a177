/*
 * The composite types that a query's values can hold, at any depth.  ALTER TYPE
 * changes those in place, and tells only the users of their relations.
 *
 * Lists hold the OIDs of those relations.
 */
#ifndef STREAMING_ROW_TYPES_H
#define STREAMING_ROW_TYPES_H

#include "access/tupdesc.h"

/* Those in the SELECTs of the views among these relations. */
extern List *row_types_of_views(List *relids);

/* Adds those in some columns, which may be NULL. */
extern List *row_types_add_columns(List *row_types, TupleDesc columns);

/* A text that changes with their attributes.  Locks them. */
extern char *row_types_layout(List *row_types);

#endif
