/*
 * Running a step that may fail, or meet a lock, without failing the caller.
 */
#ifndef STREAMING_ATTEMPT_H
#define STREAMING_ATTEMPT_H

typedef enum AttemptEnd
{
	ATTEMPT_KEEP,
	ATTEMPT_UNDO /* also gives back the step's locks */
} AttemptEnd;

/* Runs the step in a subtransaction and in the current context.  Returns its error, or NULL. */
extern ErrorData *attempt_subtransaction(void (*step)(void *), void *argument, AttemptEnd end);

/* The same, but waits no longer than this for any lock.  A cancel, or a conflict with recovery, is raised. */
extern ErrorData *attempt_step(void (*step)(void *), void *argument, int lock_timeout_ms, AttemptEnd end);

#endif
