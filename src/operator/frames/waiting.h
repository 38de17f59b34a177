/*
 * Rows that wait for the watermark.
 */
#ifndef STREAMING_FRAMES_WAITING_H
#define STREAMING_FRAMES_WAITING_H

#include "operator/frames.h"
#include "operator/late.h"
#include "operator/stateful.h"

typedef struct WaitingRows
{
	OperatorState *state;
	const FramesSpec *spec;
	RowConsumer *due; /* gets the input's columns, then a bigint that rises in order of arrival */
	BatchInfo batch;
	int64 serial;
	RecordType *entry_type;
	Rows *entry_keys;
	Vector *key_view;
	RecordType *row_type;
	LateRows late;
	Carry timely;
	Carry passed;
	Carry held;
	Rows *unpacked;
} WaitingRows;

/* Gives "state" its store FRAMES_WAITING. */
extern void waiting_init(WaitingRows *waiting, const FramesSpec *spec, OperatorState *state, RowConsumer *due);
extern void waiting_begin(WaitingRows *waiting, const BatchInfo *batch);

/* Drops the late rows, passes on those that are due already, and stores the rest. */
extern void waiting_add(WaitingRows *waiting, const Rows *input);

/* Passes on the stored rows that are due, in no order. */
extern void waiting_release(WaitingRows *waiting);

#endif
