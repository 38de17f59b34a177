/*
 * The parts of the session operator that its check also uses.
 */
#ifndef STREAMING_SESSION_H
#define STREAMING_SESSION_H

#include "operator/carry.h"
#include "operator/late.h"
#include "operator/span_table.h"

typedef struct SpanList
{
	Span **spans;
	int64 count;
	int64 capacity;
} SpanList;

typedef struct Session
{
	Operator base;
	AggregateSpec spec;
	int start_column; /* the keys come before it, and the end after it */
	RecordType *key_type;
	SpanTable *spans;
	MemoryContext finish_memory; /* for one vector of keys */
	Timestamp late_watermark;
	LateRows late;
	Carry valid;
	Carry timely;
	GroupOutput output;
} Session;

extern const Rows *session_rows_with_spans(Session *session, const Rows *rows);

/* Sorts the spans, and merges those of a key that touch. */
extern void session_merge_spans(Session *session, SpanList *list);

/* The stored sessions that touch some merged spans. */
extern SpanList session_find_touching(Session *session, const SpanList *list, const Records *keys);

extern SpanList session_list_spans(Session *session, Span **latest, int nkeys);
extern void session_finish_keys(void *arg, const Records *keys, Span **latest);
extern void span_list_add(Session *session, SpanList *list, Span *span);

#endif
