/*
 * The operator that deals rows to the members of a crew.
 */
#include "postgres.h"

#include "exchange/exchange.h"
#include "operator/carry.h"
#include "runtime/crew.h"
#include "state/remote/holders.h"
#include "state/route.h"

typedef struct Exchange
{
	Operator base;
	ExchangeSpec spec;
	Port port;
	MemoryContext context;

	/* Made when rows are first dealt. */
	Router *router;
	Carry own;
} Exchange;

static uint16 all_rows[VECTOR_ROWS];

bool
state_is_spread(const OperatorState *state)
{
	return state != NULL && !state->stays_with_leader && !bms_is_empty(state->route);
}

int
holders_of(const OperatorState *state)
{
	return state_is_spread(state) ? state_holders : 1;
}

static void
hand_over(Exchange *exchange, int receiver, const Rows *rows, const uint16 *selected, int count)
{
	Traffic *traffic = *exchange->spec.traffic;

	if (receiver != crew_member() || !traffic_is_my_turn(traffic))
		traffic_send(traffic, &exchange->port, receiver, rows, selected, count);
	else
		traffic_deliver(traffic, &exchange->port, count == rows->count ? rows : carry_rows(&exchange->own, rows, selected, count));
}

static void
prepare_to_deal(Exchange *exchange)
{
	const ExchangeSpec *spec = &exchange->spec;
	MemoryContext caller = MemoryContextSwitchTo(exchange->context);

	carry_init(&exchange->own, spec->carried, spec->columns->natts);
	exchange->router = router_create(spec->state->schemas[0].key, spec->state->route, spec->partitions);
	MemoryContextSwitchTo(caller);
}

/* This member's own rows come last, so that the others need not wait while it works on them. */
static pg_noinline void
deal(Exchange *exchange, const Rows *rows)
{
	uint8 receivers[VECTOR_ROWS];
	uint16 selected[VECTOR_ROWS];
	int holders = state_holders;
	int nrows = rows->count;

	if (exchange->router == NULL)
		prepare_to_deal(exchange);
	router_deal(exchange->router, rows->columns + exchange->spec.first_key, nrows, receivers);
	for (int row = 0; holders < exchange->spec.partitions && row < nrows; row++)
		receivers[row] = (uint8) partition_holder(receivers[row]);
	for (int turn = 1; turn <= holders; turn++)
	{
		int receiver = (crew_member() + turn) % holders;
		int count = 0;

		for (int row = 0; row < nrows; row++)
		{
			selected[count] = (uint16) row;
			count += receivers[row] == receiver;
		}
		if (count > 0)
			hand_over(exchange, receiver, rows, selected, count);
	}
}

static void
exchange_push(RowConsumer *self, const Rows *rows)
{
	Exchange *exchange = (Exchange *) self;

	if (*exchange->spec.traffic == NULL)
	{
		rows_push(exchange->base.output, rows);
		return;
	}

	/* A worker may be waiting for the leader to write its state. */
	(void) crew_poll();
	if (holders_of(exchange->spec.state) > 1)
		deal(exchange, rows);
	else
		hand_over(exchange, CREW_LEADER, rows, all_rows, rows->count);
}

static void
exchange_finish(Operator *self, const BatchInfo *batch)
{
	const ExchangeSpec *spec = &((Exchange *) self)->spec;

	if (*spec->traffic != NULL)
		traffic_close_port(*spec->traffic, holders_of(spec->state));
}

Operator *
exchange_create(const ExchangeSpec *spec, RowConsumer *output)
{
	Exchange *exchange = palloc0(sizeof(Exchange));

	exchange->base = (Operator){.input.push = exchange_push, .output = output, .finish = exchange_finish};
	exchange->spec = *spec;
	exchange->port = (Port){spec->number, parcel_type_create(spec->columns, spec->carried), spec->meter, output};
	exchange->context = CurrentMemoryContext;
	for (int row = 0; row < VECTOR_ROWS; row++)
		all_rows[row] = (uint16) row;
	return &exchange->base;
}

Port *
exchange_port(Operator *exchange)
{
	return &((Exchange *) exchange)->port;
}
