/*
 * A dry run of a join's condition.
 */
#ifndef STREAMING_JOIN_CHECK_H
#define STREAMING_JOIN_CHECK_H

#include "operator/input_check.h"
#include "operator/join.h"

/* Fills in a check for each side. */
extern void join_checks_create(const JoinSpec *spec, const OperatorState *state, const Timestamp *late_watermark, InputCheck **checks);

#endif
