/*
 * The traffic of a batch that a crew shares.
 *
 * Members claim morsels in rising order, and never wait inside one.  So what lies
 * in a channel before the rows of the morsel that is due is always fit to be taken,
 * and some member can always go on.
 *
 * Rows are taken only between morsels and operators, never in the middle of a push.
 */
#include "postgres.h"

#include "port/atomics.h"

#include "exchange/channel.h"
#include "exchange/traffic.h"
#include "runtime/crew.h"

#define NO_MORSEL (-1)

/* Waking a process costs as much as copying this. */
#define WAKE_BYTES ((Size) 128 * 1024)

typedef enum MessageKind
{
	MESSAGE_ROWS,
	MESSAGE_MORSELS_READ,
	MESSAGE_PORT_CLOSED
} MessageKind;

/* A parcel follows it, if it is for rows. */
typedef struct Message
{
	MessageKind kind;
	int morsel; /* it waits until this one is due; or NO_MORSEL */
	int number; /* of the port; of the next morsel; or how many ports are closed */
} Message;

#define MESSAGE_SIZE MAXALIGN(sizeof(Message))

/* The channels follow it. */
typedef union SharedTraffic
{
	pg_atomic_uint32 unclaimed;
	char pad[PG_CACHE_LINE_SIZE];
} SharedTraffic;

struct Traffic
{
	SharedTraffic *shared;
	Channels *channels;
	List *ports;
	int members;
	int self;
	int receivers;

	Morsels reading;	  /* "first" is NO_MORSEL unless rows come straight from them */
	bool has_passed_rows; /* since it entered them */
	int due;			  /* all morsels before this one have been taken */
	int *closed;		  /* for each sender, how many ports it is known to have closed */
	int ports_closed;
	int next_sender;
	Size unannounced;
};

Size
traffic_shared_size(void)
{
	return sizeof(SharedTraffic) + channels_shared_size();
}

void
traffic_set_up(void *shared)
{
	SharedTraffic *traffic = shared;

	pg_atomic_init_u32(&traffic->unclaimed, 0);
	channels_set_up(traffic + 1);
}

Traffic *
traffic_begin(void *shared, List *ports, int receivers)
{
	Traffic *traffic = palloc0(sizeof(Traffic));

	traffic->shared = shared;
	traffic->channels = channels_open(traffic->shared + 1);
	traffic->ports = ports;
	traffic->members = crew_size();
	traffic->self = crew_member();
	traffic->receivers = receivers;
	traffic->reading.first = NO_MORSEL;
	traffic->closed = palloc0(traffic->members * sizeof(int));
	return traffic;
}

void
traffic_end(Traffic *traffic)
{
	channels_close(traffic->channels);
}

static void
announce(Traffic *traffic)
{
	traffic->unannounced = 0;
	crew_wake_all();
}

static void
tell(Traffic *traffic, int receivers, Message message)
{
	for (int receiver = 0; receiver < receivers; receiver++)
	{
		*(Message *) channel_reserve(traffic->channels, MESSAGE_SIZE) = message;
		channel_send(traffic->channels, receiver);
	}
	announce(traffic);
}

void
traffic_send(Traffic *traffic, const Port *port, int receiver, const Rows *rows, const uint16 *selected, int count)
{
	Size size = parcel_size(port->parcels, rows, selected, count);

	if (count > 1 && size > channels_message_limit(traffic->channels))
	{
		traffic_send(traffic, port, receiver, rows, selected, count / 2);
		traffic_send(traffic, port, receiver, rows, selected + count / 2, count - count / 2);
		return;
	}

	char *room = channel_reserve(traffic->channels, MESSAGE_SIZE + size);

	*(Message *) room = (Message){MESSAGE_ROWS, traffic->reading.first, port->number};
	traffic->has_passed_rows = true;
	parcel_write(port->parcels, rows, selected, count, room + MESSAGE_SIZE);
	channel_send(traffic->channels, receiver);
	if (receiver != traffic->self && (traffic->unannounced += size) >= WAKE_BYTES)
		announce(traffic);
}

/* Nothing is taken inside a morsel, so the answer is the same for all its rows. */
bool
traffic_is_my_turn(const Traffic *traffic)
{
	return traffic->reading.first == NO_MORSEL || traffic->reading.first == traffic->due;
}

void
traffic_deliver(Traffic *traffic, const Port *port, const Rows *rows)
{
	int morsel = traffic->reading.first;

	traffic->reading.first = NO_MORSEL;
	rows_push(port->consumer, rows);
	traffic->reading.first = morsel;
	traffic->has_passed_rows = true;
}

static bool
take_from(Traffic *traffic, int sender)
{
	Message *message = channel_peek(traffic->channels, sender);

	if (message == NULL || (message->morsel != NO_MORSEL && message->morsel != traffic->due))
		return false;
	if (message->kind == MESSAGE_ROWS)
	{
		const Port *port = list_nth(traffic->ports, message->number);
		Meter *caller = meter_switch(port->meter);

		rows_push(port->consumer, parcel_open(port->parcels, (char *) message + MESSAGE_SIZE));
		meter_switch(caller);
	}
	else if (message->kind == MESSAGE_MORSELS_READ)
		traffic->due = message->number;
	else
		traffic->closed[sender] = message->number;
	channel_drop(traffic->channels, sender);
	return true;
}

/* Takes one message, from each sender in turn.  Returns false if none is fit to be taken. */
static bool
take_message(Traffic *traffic)
{
	CHECK_FOR_INTERRUPTS();
	(void) crew_poll();
	for (int tries = 0; traffic->self < traffic->receivers && tries < traffic->members; tries++)
	{
		traffic->next_sender = (traffic->next_sender + 1) % traffic->members;
		if (take_from(traffic, traffic->next_sender))
			return true;
	}
	return false;
}

/* The time is no step's. */
static void
await_others(Traffic *traffic)
{
	Meter *caller = meter_switch(NULL);

	if (traffic->unannounced > 0)
		announce(traffic);
	crew_wait();
	meter_switch(caller);
}

Morsels
traffic_claim(Traffic *traffic, int count, int end)
{
	for (;;)
	{
		if (take_message(traffic))
			continue;

		uint32 first = pg_atomic_read_u32(&traffic->shared->unclaimed);

		if (first >= (uint32) end)
			return (Morsels){end, end};

		Morsels morsels = {(int) first, Min((int) first + count, end)};

		if (channels_are_congested(traffic->channels))
			await_others(traffic);
		else if (pg_atomic_compare_exchange_u32(&traffic->shared->unclaimed, &first, morsels.end))
			return morsels;
	}
}

void
traffic_enter(Traffic *traffic, Morsels morsels)
{
	traffic->reading = morsels;
	traffic->has_passed_rows = false;
}

bool
traffic_leave(Traffic *traffic)
{
	tell(traffic, traffic->receivers, (Message){MESSAGE_MORSELS_READ, traffic->reading.first, traffic->reading.end});
	traffic->reading.first = NO_MORSEL;
	return traffic->has_passed_rows;
}

void
traffic_await_morsels(Traffic *traffic, int end)
{
	while (traffic->due < end)
	{
		if (!take_message(traffic))
			await_others(traffic);
	}
}

void
traffic_close_port(Traffic *traffic, int receivers)
{
	tell(traffic, receivers, (Message){MESSAGE_PORT_CLOSED, NO_MORSEL, ++traffic->ports_closed});
	for (int sender = 0; traffic->self < receivers && sender < traffic->members; sender++)
	{
		while (traffic->closed[sender] < traffic->ports_closed)
		{
			if (!take_message(traffic))
				await_others(traffic);
		}
	}
}
