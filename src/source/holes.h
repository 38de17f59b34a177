/*
 * Closing the holes among the chunk ids that a source has seen.
 */
#ifndef STREAMING_HOLES_H
#define STREAMING_HOLES_H

#include "source/table_state.h"

/* Given all the chunks that the active snapshot shows, adds the ids that no chunk can get any more. */
extern IdSet holes_close_dead(TableSource *source, IdSet chunks);

#endif
