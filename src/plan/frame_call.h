/*
 * Reading a window function's call and frame, for rows in order of event time.
 */
#ifndef STREAMING_FRAME_CALL_H
#define STREAMING_FRAME_CALL_H

#include "nodes/parsenodes.h"

#include "operator/frames.h"

/*
 * Fills in all but what it reads of the input.  Returns NULL, or a sentence on
 * why the call cannot be computed before its partition is complete.
 */
extern const char *frame_call_read(const WindowFunc *function, const WindowClause *window, FrameCall *call);

/* Fills in the rest, from a call whose arguments are Consts and the input's Vars. */
extern void frame_call_bind(const WindowFunc *function, FrameCall *call);

/* Raises "ahead" to what the call needs. */
extern void frame_call_look_ahead(const FrameCall *call, Lookahead *ahead);

/* For how long a row matters to the call's later results, or NEEDS_ALL_HISTORY. */
extern int64 frame_call_look_back(const FrameCall *call);

#endif
