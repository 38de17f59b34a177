/*
 * Recognising calls of tumble, hop and session in a FROM clause.
 */
#ifndef STREAMING_WINDOW_CALL_H
#define STREAMING_WINDOW_CALL_H

#include "nodes/parsenodes.h"

#include "operator/window_shape.h"

#define WINDOW_START_COLUMN 1
#define WINDOW_END_COLUMN 2

typedef enum WindowKind
{
	WINDOW_NONE,
	WINDOW_FIXED,	/* tumble or hop, with constant lengths */
	WINDOW_VARYING, /* the same with other lengths, which is just a function */
	WINDOW_SESSION
} WindowKind;

typedef struct WindowCall
{
	WindowKind kind;
	Expr *time;
	WindowShape shape; /* if fixed */
	Expr *gap;		   /* of a session */
} WindowCall;

/* Raises an error for constant lengths that make no sense. */
extern WindowCall window_call_of(const RangeTblEntry *rte);

/* Turns a fixed window's call into one of tumble, with this shape. */
extern void window_call_make_tumble(RangeTblEntry *rte, const WindowShape *shape);

#endif
