/*
 * What the files of the crew share.
 */
#ifndef STREAMING_CREW_STATE_H
#define STREAMING_CREW_STATE_H

#include "lib/ilist.h"
#include "postmaster/bgworker.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"

#include "runtime/compat.h"
#include "runtime/crew_control.h"

typedef struct SharedMember
{
	PGPROC *volatile process; /* NULL until it is ready */
	volatile bool gone;		  /* or on its way */
	volatile int64 state_bytes;
} SharedMember;

typedef struct SharedCrew
{
	Oid database;
	int32 query;
	Slot *slot; /* the leader's */
	pid_t leader_pid;
	uint64 generation;
	volatile int size;
	volatile bool dismissed;
	volatile bool overflowed; /* in this batch */
	pg_atomic_uint32 wakes;	  /* counted, as other waits reset the latch too */
	SharedFileSet files;
	dsa_pointer posts[CREW_TOPICS];
	SharedMember members[FLEXIBLE_ARRAY_MEMBER];
} SharedCrew;

/* The way to another member.  A worker has only that to the leader. */
typedef struct CrewLink
{
	BackgroundWorkerHandle *handle; /* in the leader */
	shm_mq_handle *incoming;
	shm_mq_handle *outgoing;
	dlist_head inbox; /* messages that were received, but not yet handled */
} CrewLink;

/* This process's view of its crew. */
typedef struct Crew
{
	MemoryContext context;
	dsm_segment *segment;
	SharedCrew *shared;
	dsa_area *area;
	int member;
	CrewLink *links; /* by member */

	bool in_batch;
	bool in_handler;
	bool in_send;	  /* a message is partly written */
	int leavers;	  /* of the batch */
	uint32 wakes;	  /* that crew_wait() has answered */
	StringInfo order; /* that a worker has yet to take up, or works on */
} Crew;

/* NULL while there is none. */
extern Crew *crew;

/* crew_messages.c: sleeps on the latch.  A worker that was dismissed exits. */
extern void crew_sleep(long timeout_ms);

/* crew_error.c */
extern void crew_error_write(StringInfo message, const ErrorData *error);
pg_noreturn extern void crew_error_raise(int sender, StringInfo message);
pg_noreturn extern void crew_raise_loss(int member);

#endif
