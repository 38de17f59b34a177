/*
 * The traffic of a batch that a crew shares: who reads which morsel, and in what
 * order a member takes the rows that are sent to it.
 *
 * Rows that come straight from a morsel are taken in the order of the morsels.  Any
 * others are taken as they come, in the order in which each member sent them.
 */
#ifndef STREAMING_TRAFFIC_H
#define STREAMING_TRAFFIC_H

#include "nodes/pg_list.h"

#include "exchange/parcel.h"
#include "vector/meter.h"

typedef struct Traffic Traffic;

/* Where rows arrive.  A port has the same number in all members. */
typedef struct Port
{
	int number;
	ParcelType *parcels;
	Meter *meter; /* of the step that "consumer" is */
	RowConsumer *consumer;
} Port;

typedef struct Morsels
{
	int first;
	int end;
} Morsels;

/* The leader sets up zeroed shared memory of this size, before any member begins. */
extern Size traffic_shared_size(void);
extern void traffic_set_up(void *shared);

/* "ports" are Port pointers, by number.  Only the first "receivers" members are sent rows. */
extern Traffic *traffic_begin(void *shared, List *ports, int receivers);
extern void traffic_end(Traffic *traffic);

/*
 * Takes the rows that have come, and waits while the others are far behind with this
 * member's.  Then claims up to "count" morsels below "end"; none if none is left.
 */
extern Morsels traffic_claim(Traffic *traffic, int count, int end);

/* What is sent between these calls comes from those morsels.  Each must be read by one member. */
extern void traffic_enter(Traffic *traffic, Morsels morsels);
extern bool traffic_leave(Traffic *traffic); /* false if no row has reached an exchange */

/* Takes rows until all morsels below "end" have been read. */
extern void traffic_await_morsels(Traffic *traffic, int end);

/* May this member's own rows go to their port at once, with the second call? */
extern bool traffic_is_my_turn(const Traffic *traffic);
extern void traffic_deliver(Traffic *traffic, const Port *port, const Rows *rows);

/* Sends the rows that are listed. */
extern void traffic_send(Traffic *traffic, const Port *port, int receiver, const Rows *rows, const uint16 *selected, int count);

/*
 * Says that this member has nothing more for a port of the first "receivers" members.  If it is one of
 * them, it takes rows until all have said so.  All members close all ports, in the same order.
 */
extern void traffic_close_port(Traffic *traffic, int receivers);

#endif
