/*
 * Emptying a sink for a reset.  They see all that has committed, whatever the
 * isolation level.
 */
#ifndef STREAMING_SINK_EMPTY_H
#define STREAMING_SINK_EMPTY_H

/* Needs no right. */
extern bool sink_table_is_empty(Oid relid);

/* The same, but of a table that Citus manages it looks only at this node's shards. */
extern bool sink_table_is_empty_here(Oid relid);

/* Deletes the rows as the current user.  "noun" is what errors call the table. */
extern void sink_table_empty(Oid relid, const char *noun);

#endif
