/*
 * The watermark that a batch leaves for the next.
 */
#ifndef STREAMING_WATERMARK_H
#define STREAMING_WATERMARK_H

#include "worker/checkpoint.h"
#include "worker/execution.h"

/*
 * "greatest_times" are each source's so far, this batch included.  Also gives
 * each source's own mark, or NO_WATERMARK.
 */
extern Timestamp watermark_after(const Execution *execution, const OffsetEntry *batch,
								 const Timestamp *greatest_times, Timestamp *source_marks);

#endif
