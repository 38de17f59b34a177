/*
 * A query's crew: its worker, which leads, and the partition workers that share
 * its large batches.  Members are numbered, and the leader is 0.
 *
 * Messages go between the leader and a worker, in order.  The leader alone
 * commits.  If its transaction aborts, or a worker fails, the whole crew is
 * dismissed, and all that it had in memory, shared or not, is gone.
 */
#ifndef STREAMING_CREW_H
#define STREAMING_CREW_H

#include "lib/stringinfo.h"
#include "storage/sharedfileset.h"
#include "utils/dsa.h"

#define CREW_LEADER 0

/* What a message, or a post, is about. */
typedef enum CrewTopic
{
	CREW_REPORT,
	CREW_REJECTS,
	CREW_EXCHANGE,
	CREW_OUTPUT,
	CREW_STATE,
	CREW_STATE_CALL,
	CREW_TOPICS
} CrewTopic;

/* CREW_LEADER in any process that is no partition worker. */
extern int crew_member(void);

/* With the leader; 1 without a crew.  Where processes are short, it is less than the query's partitions. */
extern int crew_size(void);

/* Does the crew run this batch?  If not, the leader runs it alone. */
extern bool crew_shares_batch(void);

/* Differs for each crew that this leader has had; 0 while it has none. */
extern uint64 crew_generation(void);

/* Where a member notes how much memory its state takes.  There must be a crew. */
extern volatile int64 *crew_state_bytes(int member);

/* Both last as long as the crew. */
extern dsa_area *crew_area(void);
extern SharedFileSet *crew_files(void);

/* Any member calls the first before it puts in a temporary file what is on its way to another.  It holds for the batch. */
extern void crew_note_overflow(void);
extern bool crew_has_overflowed(void);

/*
 * Zeroed shared memory for one batch, a piece for each topic.  The leader posts
 * before it calls the workers to the batch; then any member can look, and gets
 * NULL if there is no such post.
 */
extern void *crew_post(CrewTopic topic, Size size);
extern void *crew_posted(CrewTopic topic);

/* "data" is aligned, and lasts until the handler returns.  It runs in the context of whoever polls. */
typedef void (*CrewHandler)(void *arg, int sender, const char *data, Size size);

/* For this process, until it is set again. */
extern void crew_set_handler(CrewTopic topic, CrewHandler handler, void *arg);

/* A message is "head" and then "body"; either may be empty.  It waits for room, but runs no handler. */
extern void crew_send(int receiver, CrewTopic topic, const void *head, Size head_size, const void *body, Size body_size);

/*
 * Sends, and waits for the receiver's handler to call crew_reply().  The reply
 * replaces what "reply" held.  The leader runs handlers meanwhile, unless it is in one.
 */
extern void crew_call(int receiver, CrewTopic topic, const void *data, Size size, StringInfo reply);
extern void crew_reply(int caller, const void *data, Size size);

/*
 * Runs the handlers of the messages that have come, and raises a worker's error
 * or loss.  The leader calls it often, since a worker waits when its queue is
 * full.  In a handler or a subtransaction it runs none.  Returns whether any ran.
 */
extern bool crew_poll(void);

/* Polls, and if nothing has come, sleeps until something does or crew_wake_all() is called.  Call it in a loop. */
extern void crew_wait(void);
extern void crew_wake_all(void);

#endif
