/*
 * How much of each source's history goes into a batch.
 */
#ifndef STREAMING_PACING_H
#define STREAMING_PACING_H

#include "worker/worker.h"

/* Takes back from "end", the next batch's offsets, the history that would only wait in state. */
extern void pace_history(const Worker *worker, Offsets *end);

/* Where a maintained query's next batch ends: within the histories, or else for all sources at "bound". */
extern Offsets pace_whole_transactions(const Worker *worker, const Offsets *bound);

#endif
