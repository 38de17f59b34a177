/*
 * Running a step that may fail, or meet a lock, without failing the caller.
 */
#ifndef STREAMING_ATTEMPT_H
#define STREAMING_ATTEMPT_H

#include "fmgr.h"

typedef enum AttemptEnd
{
	ATTEMPT_KEEP,
	ATTEMPT_UNDO /* also gives back the step's locks */
} AttemptEnd;

/* Runs the step in a subtransaction and in the current context.  Returns its error, or NULL. */
extern ErrorData *attempt_subtransaction(void (*step)(void *), void *argument, AttemptEnd end);

/* The same, but waits no longer than this for any lock.  A cancel, or a conflict with recovery, is raised. */
extern ErrorData *attempt_step(void (*step)(void *), void *argument, int lock_timeout_ms, AttemptEnd end);

/*
 * Calls a type's input function, without a subtransaction, so it must hold nothing that an abort would
 * have to release.  The type is passed by reference.  Returns NULL if the text is no value of it.
 */
extern void *attempt_input(PGFunction input, const char *text);

#endif
