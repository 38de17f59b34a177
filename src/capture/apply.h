/*
 * Capture in a subscription's apply worker.
 */
#ifndef STREAMING_CAPTURE_APPLY_H
#define STREAMING_CAPTURE_APPLY_H

#include "fmgr.h"

/* For a trigger that such a worker fires on a partition. */
extern void apply_release_partition(FunctionCallInfo trigger_call);

#endif
