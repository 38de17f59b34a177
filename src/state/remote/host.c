/*
 * Makes the calls that proxy.c passes on.
 *
 * Each call is made whole before the reply, so the leader is never inside the
 * provider while it waits.  What does not fit in the reply waits in a file.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "runtime/crew.h"
#include "state/cache/backing.h"
#include "state/remote/host.h"
#include "vector/spool.h"

/* A prefix scan gives the provider so many keys at once, until the reply is full. */
#define KEYS_PER_SCAN 32

struct Host
{
	MemoryContext context;
	Backing backing;
	bool ordered;
	StateMark mark; /* of the version that it holds */
	int64 entries;

	/* The rest of a reply that was cut: each key is a part of its list. */
	Spool *rest;
	const SpoolItems *parts;
	int next_part;
};

typedef struct Answer
{
	Host *host;
	StateReply head;
	StringInfoData reply; /* starts with room for the head */
	StringInfoData part;  /* what is bound for the file */
	bool with_values;
} Answer;

typedef struct RangeAnswer
{
	Answer *answer;
	const StatePosition *from;
	int limit;
	int first;	 /* of the keys that the provider has */
	int current; /* the key last visited */
	int shown;	 /* of its entries */
} RangeAnswer;

Host *
host_open(const StateRequest *request)
{
	Host *host = palloc0(sizeof(Host));

	host->context = CurrentMemoryContext;
	host->ordered = request->schema.ordered;
	host->entries = backing_open(&host->backing, &hosted_backings, request, &host->mark);
	return host;
}

static void
spool_part(Answer *answer)
{
	Host *host = answer->host;

	if (answer->part.len == 0)
		return;
	crew_note_overflow();
	if (host->rest == NULL)
		host->rest = spool_create(host->context);
	spool_write(host->rest, 0, (Bytes){answer->part.data, answer->part.len}, (Bytes){0});
	resetStringInfo(&answer->part);
}

static void
add_entry(Answer *answer, const SentEntry *entry)
{
	sent_entry_append(answer->reply.len < MESSAGE_BYTES ? &answer->reply : &answer->part, entry);
	if (answer->part.len >= MESSAGE_BYTES)
		spool_part(answer);
}

static void
add_entries(void *arg, const ProviderEntries *entries)
{
	Answer *answer = arg;

	for (int i = 0; i < entries->count; i++)
	{
		SentEntry entry = {.key = entries->keys[i], .expiry = entries->expiries[i]};

		if (answer->with_values)
			entry.value = entries->values[i];
		if (answer->host->ordered)
			entry.position = entries->positions[i];
		add_entry(answer, &entry);
	}
}

static void
answer_get(Answer *answer, ProviderEntries *entries)
{
	Backing *backing = &answer->host->backing;

	backing->provider->get(backing->store, entries);
	for (int i = 0; i < entries->count; i++)
	{
		bool exists = entries->expiries[i] != STATE_ABSENT;

		add_entry(answer, &(SentEntry){.value = exists ? entries->values[i] : (ProviderBytes){0}, .expiry = entries->expiries[i]});
	}
}

/* Where a key's entries are cut off, the first that is left out is sent without its value. */
static bool
add_range_entry(void *arg, int index, StatePosition position, ProviderBytes value)
{
	RangeAnswer *range = arg;
	StringInfo reply = &range->answer->reply;
	int key = range->first + index;
	SentEntry entry = {.position = position, .extra = key};

	if (position.major == range->from[key].major && position.minor < range->from[key].minor)
		return true;
	range->shown = key == range->current ? range->shown + 1 : 1;
	range->current = key;
	if (range->shown <= range->limit && reply->len < MESSAGE_BYTES)
		entry.value = value.length > 0 ? value : (ProviderBytes){"", 0};
	sent_entry_append(reply, &entry);
	return entry.value.data != NULL;
}

/* Returns how many of the keys it has answered. */
static int
answer_prefix_scan(Answer *answer, const EntryVector *keys, int limit)
{
	Backing *backing = &answer->host->backing;
	RangeAnswer range = {answer, keys->positions, limit, .current = -1};

	while (range.first < keys->entries.count && answer->reply.len < MESSAGE_BYTES)
	{
		int count = Min(keys->entries.count - range.first, KEYS_PER_SCAN);
		int64 low[KEYS_PER_SCAN];

		for (int i = 0; i < count; i++)
			low[i] = keys->positions[range.first + i].major;
		backing->provider->prefix_scan(backing->store, count, keys->keys + range.first, low, keys->extras + range.first,
									   add_range_entry, &range);
		range.first += count;
	}
	return range.first;
}

static void
read_parts(Host *host)
{
	host->parts = spool_read(host->rest);
	host->next_part = 0;
	if (host->parts == NULL)
		host->rest = NULL;
}

static void
answer_continue(Answer *answer)
{
	Host *host = answer->host;

	if (host->parts == NULL)
		read_parts(host);

	Bytes part = host->parts->keys.items[host->next_part++];

	appendBinaryStringInfo(&answer->reply, part.data, (int) part.length);
	if (host->next_part == host->parts->keys.count)
		read_parts(host);
}

static void
fill_answer(Answer *answer, const StateMessage *message, EntryVector *given)
{
	Host *host = answer->host;
	const StateProvider *provider = host->backing.provider;
	ProviderStore *store = host->backing.store;

	switch (message->call)
	{
		case CALL_OPEN:
			if (message->mark.version != host->mark.version)
				elog(ERROR, "partition worker opened state version %lld, not %lld", (long long) message->mark.version, (long long) host->mark.version);
			answer->head.mark = host->mark;
			answer->head.result = host->entries;
			break;
		case CALL_GET:
			answer_get(answer, &given->entries);
			break;
		case CALL_PREFIX_SCAN:
			answer->head.result = answer_prefix_scan(answer, given, message->limit);
			break;
		case CALL_SCAN:
			answer->with_values = true;
			answer->head.result = provider->scan(store, message->restart, message->limit, add_entries, answer);
			break;
		case CALL_EXPIRE:
			answer->with_values = message->with_values;
			provider->expire(store, message->time, message->with_values, add_entries, answer);
			break;
		case CALL_LEAST_EXPIRY:
			answer->head.result = provider->least_expiry(store);
			break;
		case CALL_CONTINUE:
			answer_continue(answer);
			break;
		default:
			elog(ERROR, "unexpected call %d for a state provider", (int) message->call);
	}
}

static void
reply_to(Host *host, int sender, const StateMessage *message, EntryVector *given)
{
	Answer answer = {host};

	initStringInfo(&answer.reply);
	initStringInfo(&answer.part);
	appendStringInfoSpaces(&answer.reply, sizeof(StateReply));
	fill_answer(&answer, message, given);
	spool_part(&answer);
	answer.head.is_cut = host->rest != NULL;
	memcpy(answer.reply.data, &answer.head, sizeof(StateReply));
	crew_reply(sender, answer.reply.data, answer.reply.len);
}

void
host_serve(Host *host, int sender, const StateMessage *message, Bytes list)
{
	Backing *backing = &host->backing;

	backing_enter(backing);

	EntryVector *given = palloc(sizeof(EntryVector));

	(void) sent_entries_take(&list, given, host->ordered);
	if (message->call == CALL_PUT)
		backing->provider->put(backing->store, &given->entries, given->extras);
	else if (message->call == CALL_REMOVE)
	{
		given->entries.values = NULL;
		backing->provider->remove(backing->store, &given->entries);
	}
	else if (message->call == CALL_COMMIT)
	{
		backing->provider->commit(backing->store, message->mark, message->entries);
		host->mark = message->mark;
		host->entries = message->entries;
	}
	else
		reply_to(host, sender, message, given);
	backing_leave(backing);
}

bool
host_maintain(Host *host, int64 oldest)
{
	return backing_maintain(&host->backing, oldest);
}

void
host_add_metrics(Host *host, StateMetrics *metrics)
{
	backing_add_metrics(&host->backing, metrics);
}
