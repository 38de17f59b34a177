/*
 * Encoding a column's items: as they come, in quarters, or with a dictionary.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "vector/chunk_format.h"
#include "vector/chunk_items.h"

#define QUARTERS_MIN_ROWS 64
#define DICTIONARY_MIN_ROWS 8
#define DICTIONARY_MAX_ITEM 2048
#define DICTIONARY_SLOT_BITS 10
#define DICTIONARY_SLOTS (1 << DICTIONARY_SLOT_BITS)

static char *
encode_items(const char *heap, const uint64 *cells, int count, char *out)
{
	for (int i = 0; i < count; i++)
	{
		copy_item(out, cell_item(heap, cells[i]), cell_length(cells[i]));
		out += cell_length(cells[i]);
	}
	return out;
}

/* Each item is found from the one before, so a reader is faster if it can follow four chains at once. */
static char *
encode_quarters(const char *heap, const uint64 *cells, int count, char *out)
{
	char *items = out + CHUNK_QUARTERS_SIZE;
	char *end = items;
	Size quarter = count / 4;

	for (Size i = 0; i < 3; i++)
	{
		end = encode_items(heap, cells + i * quarter, (int) quarter, end);

		uint32 offset = end - items;

		memcpy(out + i * sizeof(offset), &offset, sizeof(offset));
	}
	return encode_items(heap, cells + 3 * quarter, (int) (count - 3 * quarter), end);
}

/* Up to eight bytes as a number, which takes no branch on their length. */
static inline uint64
load_word(const char *bytes, Size length)
{
	int excess = 8 * (int) (sizeof(uint64) - Min(length, sizeof(uint64)));
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
#ifdef WORDS_BIGENDIAN
	return word >> excess;
#else
	return word << excess;
#endif
}

/* Identifies an item of up to 16 bytes, and narrows down a longer one. */
typedef struct ItemKey
{
	uint64 head;
	uint64 tail;
	Size length;
} ItemKey;

static inline ItemKey
make_key(const char *item, Size length)
{
	ItemKey key = {.head = load_word(item, length), .length = length};

	if (length > 2 * sizeof(uint64))
		key.tail = hash_bytes((const unsigned char *) item, (int) length);
	else
		key.tail = load_word(item + length - Min(length, sizeof(uint64)), length);
	return key;
}

static inline uint32
key_slot(ItemKey key)
{
	const uint64 multiplier = UINT64CONST(0x9E3779B97F4A7C15);
	uint64 hash = key.head * multiplier + key.tail;

	return ((hash ^ (hash >> 32)) * multiplier) >> (64 - DICTIONARY_SLOT_BITS);
}

/* Returns NULL as soon as it is clear that a dictionary does not pay. */
static char *
encode_dictionary(const char *heap, const uint64 *cells, int count, char *out)
{
	uint16 slots[DICTIONARY_SLOTS] = {0}; /* code + 1 */
	ItemKey keys[CHUNK_DICTIONARY_MAX];
	uint64 entries[CHUNK_DICTIONARY_MAX];
	uint8 *codes = (uint8 *) out + sizeof(uint16);
	int limit = Min(CHUNK_DICTIONARY_MAX, count / 2);
	uint16 nentries = 0;

	for (int i = 0; i < count; i++)
	{
		const char *item = cell_item(heap, cells[i]);
		Size length = cell_length(cells[i]);
		ItemKey key;
		uint32 slot;

		codes[i] = 0;
		if (length == 0)
			continue;
		if (length > DICTIONARY_MAX_ITEM)
			return NULL;

		key = make_key(item, length);
		for (slot = key_slot(key); slots[slot] != 0; slot = (slot + 1) % DICTIONARY_SLOTS)
		{
			int code = slots[slot] - 1;

			if (keys[code].head == key.head && keys[code].tail == key.tail && keys[code].length == length &&
				(length <= 2 * sizeof(uint64) || memcmp(cell_item(heap, entries[code]), item, length) == 0))
				break;
		}
		if (slots[slot] == 0)
		{
			if (nentries == limit)
				return NULL;
			keys[nentries] = key;
			entries[nentries] = cells[i];
			slots[slot] = ++nentries;
		}
		codes[i] = slots[slot] - 1;
	}

	if (nentries == 0)
		return NULL;
	memcpy(out, &nentries, sizeof(nentries));
	return encode_items(heap, entries, nentries, (char *) codes + count);
}

char *
chunk_items_encode(const char *heap, const uint64 *cells, int count, bool are_all_varlenas, char *out, uint8 *encoding)
{
	char *end = count >= DICTIONARY_MIN_ROWS ? encode_dictionary(heap, cells, count, out) : NULL;

	if (end != NULL)
	{
		*encoding = CHUNK_DICTIONARY;
		return end;
	}
	if (count >= QUARTERS_MIN_ROWS && are_all_varlenas)
	{
		*encoding = CHUNK_QUARTERS;
		return encode_quarters(heap, cells, count, out);
	}
	*encoding = CHUNK_ITEMS;
	return encode_items(heap, cells, count, out);
}
