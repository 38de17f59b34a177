/*
 * Passes the calls of a durable provider to the leader, where host.c makes them.
 *
 * Writes are not waited for.  A visitor runs only between requests, so it may
 * use other stores, and the leader never waits for it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "runtime/crew.h"
#include "state/remote/message.h"
#include "state/remote/proxy.h"

/* How many entries of each key a prefix scan asks for at once. */
#define LEAST_READ_AHEAD 8
#define MOST_READ_AHEAD 4096

/* A request is taken to cost as much as sending so many. */
#define ENTRIES_PER_REQUEST 64

typedef struct Proxy
{
	StateStoreId id;
	bool ordered;
	int read_ahead; /* grows while visitors want more, and shrinks while they stop short */
} Proxy;

typedef struct Dialog
{
	Proxy *proxy;
	StringInfoData request;
	StringInfoData reply;
	StateReply head; /* of the reply */
	Bytes list;		 /* what is left of its entries */
} Dialog;

typedef struct RangeScan
{
	const ProviderBytes *keys;
	const int64 *high;
	ProviderRangeVisitor visitor;
	void *arg;
	Dialog rest; /* for one key's further entries */
	int64 wanted_more;
	int64 wasted;
} RangeScan;

static Dialog
dialog_create(ProviderStore *store)
{
	Dialog dialog = {(Proxy *) store};

	initStringInfo(&dialog.request);
	initStringInfo(&dialog.reply);
	return dialog;
}

/* The message may be filled in until an entry is added. */
static StateMessage *
begin_request(Dialog *dialog, StateCall call)
{
	StateMessage message = state_message(&dialog->proxy->id, call);

	resetStringInfo(&dialog->request);
	appendBinaryStringInfo(&dialog->request, (const char *) &message, sizeof(message));
	return (StateMessage *) dialog->request.data;
}

static bool
request_is_full(const Dialog *dialog)
{
	return dialog->request.len >= MESSAGE_BYTES;
}

static void
call_leader(Dialog *dialog)
{
	CHECK_FOR_INTERRUPTS();
	crew_call(CREW_LEADER, CREW_STATE_CALL, dialog->request.data, dialog->request.len, &dialog->reply);
	memcpy(&dialog->head, dialog->reply.data, sizeof(StateReply));
	dialog->list = (Bytes){dialog->reply.data + sizeof(StateReply), dialog->reply.len - sizeof(StateReply)};
}

static SentEntry
named_entry(const ProviderEntries *entries, int i)
{
	return (SentEntry){.key = entries->keys[i], .position = entries->positions != NULL ? entries->positions[i] : (StatePosition){0}};
}

static ProviderStore *
proxy_open(const ProviderRequest *request, StateMark *mark, int64 *entries)
{
	Proxy *proxy = MemoryContextAlloc(request->context, sizeof(Proxy));
	Dialog dialog = dialog_create((ProviderStore *) proxy);

	*proxy = (Proxy){
		.id = {request->query, request->operator_id, request->partition, MemoryContextStrdup(request->context, request->store_name)},
		.ordered = request->ordered,
		.read_ahead = LEAST_READ_AHEAD,
	};
	begin_request(&dialog, CALL_OPEN)->mark.version = request->version;
	call_leader(&dialog);
	*mark = dialog.head.mark;
	*entries = dialog.head.result;
	return (ProviderStore *) proxy;
}

static void
proxy_get(ProviderStore *store, ProviderEntries *entries)
{
	Dialog dialog = dialog_create(store);
	int asked = 0;
	int answered = 0;

	while (answered < entries->count)
	{
		SentEntry entry;

		begin_request(&dialog, answered < asked ? CALL_CONTINUE : CALL_GET);
		if (answered == asked)
		{
			for (; asked < entries->count && !request_is_full(&dialog); asked++)
			{
				entry = named_entry(entries, asked);
				sent_entry_append(&dialog.request, &entry);
			}
		}

		/* The values lie in the replies, so each has its own buffer. */
		initStringInfo(&dialog.reply);
		call_leader(&dialog);
		for (; sent_entry_take(&dialog.list, &entry); answered++)
		{
			entries->values[answered] = entry.value;
			entries->expiries[answered] = entry.expiry;
		}
	}
}

/* For a removal, "old_expiries" is NULL. */
static void
send_changes(ProviderStore *store, const ProviderEntries *entries, const int64 *old_expiries)
{
	StateMessage message = state_message(&((Proxy *) store)->id, old_expiries != NULL ? CALL_PUT : CALL_REMOVE);
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < entries->count; i++)
	{
		SentEntry entry = named_entry(entries, i);

		entry.expiry = entries->expiries[i];
		if (old_expiries != NULL)
		{
			entry.value = entries->values[i];
			entry.extra = old_expiries[i];
		}
		sent_entry_append(&list, &entry);
		if (list.len >= MESSAGE_BYTES || i == entries->count - 1)
		{
			state_message_send(&message, list.data, list.len);
			resetStringInfo(&list);
		}
	}
}

static void
proxy_remove(ProviderStore *store, const ProviderEntries *entries)
{
	send_changes(store, entries, NULL);
}

static void
ask_for_range(Dialog *dialog, const RangeScan *scan, int index, StatePosition from)
{
	sent_entry_append(&dialog->request, &(SentEntry){.key = scan->keys[index], .position = from, .extra = scan->high[index]});
}

/* An entry without a value says where the key's entries go on. */
static void
visit_rest_of_key(RangeScan *scan, int index, StatePosition from)
{
	Dialog *rest = &scan->rest;
	int limit = rest->proxy->read_ahead;

	for (bool goes_on = true; goes_on;)
	{
		SentEntry entry;

		limit = Min(limit * 2, MESSAGE_BYTES);
		begin_request(rest, CALL_PREFIX_SCAN)->limit = limit;
		ask_for_range(rest, scan, index, from);
		call_leader(rest);
		goes_on = false;
		while (sent_entry_take(&rest->list, &entry))
		{
			goes_on = entry.value.data == NULL;
			from = entry.position;
			if (!goes_on && !scan->visitor(scan->arg, index, entry.position, entry.value))
				return;
		}
	}
}

static void
visit_ranges(RangeScan *scan, int first, Bytes list)
{
	int stopped = -1;
	SentEntry entry;

	while (sent_entry_take(&list, &entry))
	{
		int index = first + (int) entry.extra;

		if (index == stopped)
			scan->wasted++;
		else if (entry.value.data == NULL)
		{
			scan->wanted_more++;
			visit_rest_of_key(scan, index, entry.position);
		}
		else if (!scan->visitor(scan->arg, index, entry.position, entry.value))
			stopped = index;
	}
}

static void
proxy_prefix_scan(ProviderStore *store, int count, const ProviderBytes *keys, const int64 *low, const int64 *high,
				  ProviderRangeVisitor visitor, void *arg)
{
	Proxy *proxy = (Proxy *) store;
	Dialog dialog = dialog_create(store);
	RangeScan scan = {keys, high, visitor, arg, dialog_create(store)};

	for (int first = 0; first < count; first += (int) dialog.head.result)
	{
		begin_request(&dialog, CALL_PREFIX_SCAN)->limit = proxy->read_ahead;
		for (int i = first; i < count && !request_is_full(&dialog); i++)
			ask_for_range(&dialog, &scan, i, (StatePosition){low[i], PG_INT64_MIN});
		call_leader(&dialog);
		visit_ranges(&scan, first, dialog.list);
	}

	int64 requests_cost = scan.wanted_more * ENTRIES_PER_REQUEST;

	if (requests_cost > scan.wasted)
		proxy->read_ahead = Min(proxy->read_ahead * 2, MOST_READ_AHEAD);
	else if (requests_cost < scan.wasted)
		proxy->read_ahead = Max(proxy->read_ahead / 2, LEAST_READ_AHEAD);
}

/* Returns the call's result. */
static int64
visit_reply(Dialog *dialog, ProviderVisitor visitor, void *arg)
{
	EntryVector *vector = palloc(sizeof(EntryVector));

	call_leader(dialog);

	int64 result = dialog->head.result;

	for (;;)
	{
		while (sent_entries_take(&dialog->list, vector, dialog->proxy->ordered) > 0)
			visitor(arg, &vector->entries);
		if (!dialog->head.is_cut)
			return result;
		begin_request(dialog, CALL_CONTINUE);
		call_leader(dialog);
	}
}

static bool
proxy_scan(ProviderStore *store, bool restart, int limit, ProviderVisitor visitor, void *arg)
{
	Dialog dialog = dialog_create(store);
	StateMessage *message = begin_request(&dialog, CALL_SCAN);

	message->restart = restart;
	message->limit = limit;
	return visit_reply(&dialog, visitor, arg) != 0;
}

static void
proxy_expire(ProviderStore *store, int64 time, bool with_values, ProviderVisitor visitor, void *arg)
{
	Dialog dialog = dialog_create(store);
	StateMessage *message = begin_request(&dialog, CALL_EXPIRE);

	message->time = time;
	message->with_values = with_values;
	(void) visit_reply(&dialog, visitor, arg);
}

static int64
proxy_least_expiry(ProviderStore *store)
{
	Dialog dialog = dialog_create(store);

	begin_request(&dialog, CALL_LEAST_EXPIRY);
	call_leader(&dialog);
	return dialog.head.result;
}

static void
proxy_commit(ProviderStore *store, StateMark mark, int64 entries)
{
	StateMessage message = state_message(&((Proxy *) store)->id, CALL_COMMIT);

	message.mark = mark;
	message.entries = entries;
	state_message_send(&message, NULL, 0);
}

/* The leader closes the provider's store with its stand-in, which also maintains and measures it. */
static void
proxy_close(ProviderStore *store)
{
}

const StateProvider *
proxy_provider_create(const StateProvider *provider)
{
	StateProvider *proxy = palloc(sizeof(StateProvider));

	*proxy = (StateProvider){
		.api_version = STATE_PROVIDER_API_VERSION,
		.durable = true,
		.nmetrics = provider->nmetrics,
		.metrics = provider->metrics,
		.open = proxy_open,
		.get = proxy_get,
		.put = send_changes,
		.remove = proxy_remove,
		.prefix_scan = proxy_prefix_scan,
		.scan = proxy_scan,
		.expire = proxy_expire,
		.least_expiry = proxy_least_expiry,
		.commit = proxy_commit,
		.close = proxy_close,
	};
	return proxy;
}
