/*
 * The messages between a crew's leader and its workers.
 *
 * A worker that waits for room in its queue goes on emptying the leader's into
 * its inbox, so two that send to each other do not deadlock.  The leader takes
 * only what it can handle at once, which holds back a worker that is faster.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "runtime/crew_state.h"

/* A message's kind is a topic, or one of these. */
typedef enum ControlKind
{
	KIND_ORDER = CREW_TOPICS,
	KIND_LEFT_BATCH,
	KIND_REPLY,
	KIND_ERROR
} ControlKind;

/* Starts each message.  Its size keeps the rest aligned. */
typedef int64 Kind;

typedef struct Letter
{
	dlist_node node;
	Kind kind;
	Size size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Letter;

typedef struct Subscription
{
	CrewHandler handler;
	void *arg;
} Subscription;

static Subscription subscriptions[CREW_TOPICS];

void
crew_set_handler(CrewTopic topic, CrewHandler handler, void *arg)
{
	subscriptions[topic] = (Subscription){handler, arg};
}

static bool
is_leader(void)
{
	return crew->member == CREW_LEADER;
}

static void
check_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
	if (!is_leader() && crew->shared->dismissed)
		proc_exit(0);
}

void
crew_sleep(long timeout_ms)
{
	bool idle = !is_leader() && !crew->in_batch;
	const char *event pg_attribute_unused() = idle ? "StreamingIdle" : "StreamingPartition";

	check_interrupts();
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout_ms >= 0 ? WL_TIMEOUT : 0), timeout_ms, WaitEventExtensionNew(event));
	ResetLatch(MyLatch);
	check_interrupts();
}

static StringInfo
copy_as_string(const char *data, Size size)
{
	MemoryContext outer = MemoryContextSwitchTo(crew->context);
	StringInfo string = makeStringInfo();

	MemoryContextSwitchTo(outer);
	appendBinaryStringInfo(string, data, (int) size);
	return string;
}

/* Moves one message to the inbox, if there is one.  An error, or the end of the queue, is acted on at once. */
static Letter *
receive(int sender)
{
	Size size;
	void *data;
	shm_mq_result result = shm_mq_receive(crew->links[sender].incoming, &size, &data, true);

	if (result == SHM_MQ_WOULD_BLOCK)
		return NULL;
	if (result == SHM_MQ_DETACHED && !is_leader())
		proc_exit(0);

	/* A subtransaction would take a worker's error for that of its own row. */
	if (result == SHM_MQ_DETACHED || (*(Kind *) data == KIND_ERROR && IsSubTransaction()))
		crew_raise_loss(sender);

	Kind kind = *(Kind *) data;
	const char *content = (char *) data + sizeof(Kind);

	size -= sizeof(Kind);
	if (kind == KIND_ERROR)
		crew_error_raise(sender, copy_as_string(content, size));

	Letter *letter = MemoryContextAllocHuge(crew->context, offsetof(Letter, data) + size);

	letter->kind = kind;
	letter->size = size;
	memcpy(letter->data, content, size);
	dlist_push_tail(&crew->links[sender].inbox, &letter->node);
	return letter;
}

static void
send_kind(int receiver, Kind kind, const void *head, Size head_size, const void *body, Size body_size)
{
	shm_mq_iovec parts[] = {{(const char *) &kind, sizeof(Kind)}, {head, head_size}, {body, body_size}};
	int count = body_size > 0 ? 3 : head_size > 0 ? 2 :
													1;

	Assert(receiver != crew->member && (is_leader() || receiver == CREW_LEADER));
	crew->in_send = true;
	for (;;)
	{
		shm_mq_result result = shm_mq_sendv(crew->links[receiver].outgoing, parts, count, true, true);

		if (result == SHM_MQ_SUCCESS)
			break;

		/* If the other has gone, what it sent last says why. */
		if ((result == SHM_MQ_DETACHED || !is_leader()) && receive(receiver) != NULL)
			continue;
		crew_sleep(-1);
	}
	crew->in_send = false;
}

static void
send_signal(int receiver, ControlKind kind)
{
	send_kind(receiver, kind, NULL, 0, NULL, 0);
}

void
crew_send(int receiver, CrewTopic topic, const void *head, Size head_size, const void *body, Size body_size)
{
	send_kind(receiver, topic, head, head_size, body, body_size);
}

void
crew_reply(int caller, const void *data, Size size)
{
	send_kind(caller, KIND_REPLY, data, size, NULL, 0);
}

static void
handle(int sender, Letter *letter)
{
	dlist_delete(&letter->node);
	if (letter->kind == KIND_LEFT_BATCH)
		crew->leavers++;
	else if (letter->kind == KIND_ORDER)
		crew->order = copy_as_string(letter->data, letter->size);
	else if (letter->kind >= CREW_TOPICS || subscriptions[letter->kind].handler == NULL)
		elog(ERROR, "unexpected message of kind %d from member %d of the crew", (int) letter->kind, sender);
	else
	{
		MemoryContext context = CurrentMemoryContext;

		crew->in_handler = true;
		subscriptions[letter->kind].handler(subscriptions[letter->kind].arg, sender, letter->data, letter->size);
		crew->in_handler = false;
		MemoryContextSwitchTo(context);
	}
	pfree(letter);
}

/* What follows an order must find the worker ready for it.  A reply is left for its caller. */
static Letter *
next_to_handle(int sender)
{
	dlist_head *inbox = &crew->links[sender].inbox;

	if (!is_leader() && crew->order != NULL && !crew->in_batch)
		return NULL;

	Letter *letter = dlist_is_empty(inbox) ? receive(sender) : dlist_head_element(Letter, node, inbox);

	return letter != NULL && letter->kind != KIND_REPLY ? letter : NULL;
}

static bool
may_handle(void)
{
	return !crew->in_handler && !IsSubTransaction();
}

/* One message of each worker in turn, so that none is starved. */
static bool
handle_round(void)
{
	int first = is_leader() ? 1 : CREW_LEADER;
	int end = is_leader() ? crew_size() : CREW_LEADER + 1;
	bool any = false;

	check_interrupts();
	for (int sender = first; sender < end; sender++)
	{
		Letter *letter = next_to_handle(sender);

		if (letter != NULL)
			handle(sender, letter);
		any |= letter != NULL;
	}
	return any;
}

bool
crew_poll(void)
{
	bool any = false;

	while (crew != NULL && may_handle() && handle_round())
		any = true;
	return any;
}

/* For a leader that cannot poll, and might otherwise wait for ever. */
static void
notice_losses(void)
{
	for (int member = 1; is_leader() && member < crew_size(); member++)
	{
		while (crew->shared->members[member].gone && receive(member) != NULL)
			CHECK_FOR_INTERRUPTS();
	}
}

void
crew_wait(void)
{
	if (!may_handle())
		notice_losses();
	if (!crew_poll() && crew->wakes == pg_atomic_read_u32(&crew->shared->wakes))
		crew_sleep(-1);
	crew->wakes = pg_atomic_read_u32(&crew->shared->wakes);
	pg_read_barrier();
}

void
crew_wake_all(void)
{
	if (crew == NULL)
		return;
	pg_atomic_fetch_add_u32(&crew->shared->wakes, 1);
	for (int member = 0; member < crew_size(); member++)
	{
		if (member != crew_member())
			SetLatch(&crew->shared->members[member].process->procLatch);
	}
}

static Letter *
find_reply(int sender, bool handles)
{
	dlist_head *inbox = &crew->links[sender].inbox;
	Letter *letter;

	if (handles)
		letter = dlist_is_empty(inbox) ? NULL : dlist_head_element(Letter, node, inbox);
	else
	{
		do
			letter = receive(sender);
		while (letter != NULL && letter->kind != KIND_REPLY);
	}
	return letter != NULL && letter->kind == KIND_REPLY ? letter : NULL;
}

void
crew_call(int receiver, CrewTopic topic, const void *data, Size size, StringInfo reply)
{
	bool handles = is_leader() && may_handle();
	Letter *letter;

	send_kind(receiver, topic, data, size, NULL, 0);
	for (;;)
	{
		bool handled = handles && handle_round();

		letter = find_reply(receiver, handles);
		if (letter != NULL)
			break;
		if (!handled)
			crew_sleep(-1);
	}
	dlist_delete(&letter->node);
	resetStringInfo(reply);
	appendBinaryStringInfo(reply, letter->data, (int) letter->size);
	pfree(letter);
}

void
crew_send_order(const StringInfoData *order)
{
	for (int member = 1; member < crew_size(); member++)
		send_kind(member, KIND_ORDER, order->data, order->len, NULL, 0);
}

StringInfo
crew_await_order(long timeout_ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms);

	while (crew->order == NULL)
	{
		long left_ms = timeout_ms < 0 ? -1 : TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		if (crew_poll())
			continue;
		if (left_ms == 0)
			return NULL;
		crew_sleep(left_ms);
	}
	crew->in_batch = true;
	return crew->order;
}

void
crew_leave_batch(void)
{
	send_signal(CREW_LEADER, KIND_LEFT_BATCH);
	crew->in_batch = false;
	pfree(crew->order->data);
	pfree(crew->order);
	crew->order = NULL;
}

bool
crew_relay_error(const ErrorData *error)
{
	StringInfoData message;

	if (crew == NULL || crew->in_send || crew->shared->members[crew->member].process == NULL)
		return false;
	initStringInfo(&message);
	crew_error_write(&message, error);
	crew->shared->members[crew->member].gone = true;
	send_kind(CREW_LEADER, KIND_ERROR, message.data, message.len, NULL, 0);
	return crew->in_batch;
}
