/*
 * The form of messages about stores.  It does not outlast the processes.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "runtime/crew.h"
#include "state/remote/message.h"

#define NO_VALUE PG_UINT32_MAX

/* The key and the value follow it. */
typedef struct EntryHeader
{
	uint32 key_length;
	uint32 value_length;
	StatePosition position;
	int64 expiry;
	int64 extra;
} EntryHeader;

StateMessage
state_message(const StateStoreId *id, StateCall call)
{
	StateMessage message = {.call = call, .operator_id = id->operator_id, .partition = id->partition};

	if (strlen(id->name) >= NAMEDATALEN)
		elog(ERROR, "name of state store \"%s\" is too long", id->name);
	namestrcpy(&message.store_name, id->name);
	return message;
}

bool
state_message_is_for(const StateMessage *message, const StateStoreId *id)
{
	return message->partition == id->partition && message->operator_id == id->operator_id &&
		   strcmp(NameStr(message->store_name), id->name) == 0;
}

void
state_message_send(const StateMessage *message, const void *body, Size size)
{
	crew_send(CREW_LEADER, CREW_STATE_CALL, message, sizeof(StateMessage), body, size);
}

static char *
write_padded(char *to, ProviderBytes bytes)
{
	Size padded = TYPEALIGN(8, bytes.length);

	if (bytes.length > 0)
	{
		memset(to + padded - 8, 0, 8);
		memcpy(to, bytes.data, bytes.length);
	}
	return to + padded;
}

void
sent_entry_append(StringInfo list, const SentEntry *entry)
{
	ProviderBytes value = entry->value.data != NULL ? entry->value : (ProviderBytes){0};
	EntryHeader header = {entry->key.length, value.data != NULL ? value.length : NO_VALUE, entry->position, entry->expiry, entry->extra};
	int size = (int) (sizeof(header) + TYPEALIGN(8, entry->key.length) + TYPEALIGN(8, value.length));

	if (size >= list->maxlen - list->len)
		enlargeStringInfo(list, size);
	memcpy(list->data + list->len, &header, sizeof(header));
	write_padded(write_padded(list->data + list->len + sizeof(header), entry->key), value);
	list->len += size;
}

static ProviderBytes
take_padded(Bytes *list, uint32 length)
{
	ProviderBytes bytes = {list->data, length};

	list->data += TYPEALIGN(8, length);
	list->length -= TYPEALIGN(8, length);
	return bytes;
}

bool
sent_entry_take(Bytes *list, SentEntry *entry)
{
	if (list->length == 0)
		return false;

	const EntryHeader *header = (const EntryHeader *) take_padded(list, sizeof(EntryHeader)).data;

	entry->key = take_padded(list, header->key_length);
	entry->value = header->value_length == NO_VALUE ? (ProviderBytes){0} : take_padded(list, header->value_length);
	entry->position = header->position;
	entry->expiry = header->expiry;
	entry->extra = header->extra;
	return true;
}

int
sent_entries_take(Bytes *list, EntryVector *vector, bool ordered)
{
	SentEntry entry;
	int count = 0;

	for (; count < PROVIDER_MAX_ENTRIES && sent_entry_take(list, &entry); count++)
	{
		vector->keys[count] = entry.key;
		vector->positions[count] = entry.position;
		vector->values[count] = entry.value;
		vector->expiries[count] = entry.expiry;
		vector->extras[count] = entry.extra;
	}
	vector->entries = (ProviderEntries){count, vector->keys, ordered ? vector->positions : NULL, vector->values, vector->expiries};
	return count;
}
