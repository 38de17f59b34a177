/*
 * Pruning a sink's pages in a process that would otherwise wait for the one that writes them.
 */
#ifndef STREAMING_SINK_PRUNER_H
#define STREAMING_SINK_PRUNER_H

/*
 * Does to the pages what a reader would, if a batch that replaces so many rows
 * will come to most of them.  It needs no right and no transaction id.
 */
extern void sink_prune_ahead(Oid relid, int64 rows);

#endif
