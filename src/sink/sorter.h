/*
 * Sorts rows in bounded memory.
 */
#ifndef STREAMING_SINK_SORTER_H
#define STREAMING_SINK_SORTER_H

#include "sink/order.h"

typedef struct SinkSorter SinkSorter;

/* This process's sink is so many tables, whose sorts share the memory of one's. */
extern void sink_divide_sorts(int count);

/* "sharers" is how many sorters the sink has at a time. */
extern SinkSorter *sink_sorter_create(const SinkOrder *order, int sharers);

/* Copies the row. */
extern void sink_sorter_add(SinkSorter *sorter, const SinkRow *row);

/* Ends the adding, and starts to read from the first row; may be called again. */
extern void sink_sorter_rewind(SinkSorter *sorter);

/* The next row, or NULL.  It is valid until the next call. */
extern SinkRow *sink_sorter_next(SinkSorter *sorter);

/* The row that was just read, made to last as long as both the sorter and the arena. */
extern SinkRow *sink_sorter_keep(SinkSorter *sorter, SinkRow *row, SinkArena *arena);

extern void sink_sorter_end(SinkSorter *sorter);

#endif
