/*
 * Numbers the values of a type that has no hash function, in a search tree.
 *
 * A number must never change, so no value leaves the tree.  To bound its
 * memory the tree stops growing at a limit; a value that is not in it then
 * shares the number of the neighbour at which the search for it ends.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/ilist.h"
#include "lib/rbtree.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "vector/record_dictionary.h"

#define DICTIONARY_MAX_BYTES (128 * 1024 * 1024)

typedef struct Word
{
	RBTNode node;
	Datum value;
	uint32 number;
} Word;

struct RecordDictionary
{
	dlist_node link;
	MemoryContext context;
	int users;
	Oid type;
	Oid collation;
	int16 length;
	bool by_value;
	FmgrInfo compare;
	RBTree *tree;
	uint32 count;
	Size bytes;
	uint32 last_compared;
};

static dlist_head dictionaries = DLIST_STATIC_INIT(dictionaries);

static int
compare_words(const RBTNode *sought, const RBTNode *held, void *arg)
{
	RecordDictionary *dictionary = arg;

	dictionary->last_compared = ((const Word *) held)->number;
	return DatumGetInt32(FunctionCall2Coll(&dictionary->compare, dictionary->collation,
										   ((const Word *) sought)->value, ((const Word *) held)->value));
}

static void
keep_first_word(RBTNode *held, const RBTNode *added, void *arg)
{
}

static RBTNode *
allocate_word(void *arg)
{
	return MemoryContextAlloc(((RecordDictionary *) arg)->context, sizeof(Word));
}

static RecordDictionary *
find_or_create(const TypeCacheEntry *type, Oid collation)
{
	RecordDictionary *dictionary;
	MemoryContext context;
	MemoryContext caller;
	dlist_iter iter;

	dlist_foreach(iter, &dictionaries)
	{
		dictionary = dlist_container(RecordDictionary, link, iter.cur);
		if (dictionary->type == type->type_id && dictionary->collation == collation)
			return dictionary;
	}

	context = AllocSetContextCreate(CurrentMemoryContext, "streaming key dictionary", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	dictionary = palloc0(sizeof(RecordDictionary));
	dictionary->context = context;
	dictionary->type = type->type_id;
	dictionary->collation = collation;
	dictionary->length = type->typlen;
	dictionary->by_value = type->typbyval;
	fmgr_info(type->cmp_proc, &dictionary->compare);
	dictionary->tree = rbt_create(sizeof(Word), compare_words, keep_first_word, allocate_word, NULL, dictionary);
	MemoryContextSwitchTo(caller);

	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&dictionaries, &dictionary->link);
	return dictionary;
}

static void
detach(void *arg)
{
	RecordDictionary *dictionary = arg;

	if (--dictionary->users > 0)
		return;
	dlist_delete(&dictionary->link);
	MemoryContextDelete(dictionary->context);
}

RecordDictionary *
record_dictionary_attach(const TypeCacheEntry *type, Oid collation)
{
	MemoryContextCallback *callback = palloc0(sizeof(MemoryContextCallback));
	RecordDictionary *dictionary = find_or_create(type, collation);

	dictionary->users++;
	callback->func = detach;
	callback->arg = dictionary;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return dictionary;
}

uint32
record_dictionary_number(RecordDictionary *dictionary, Datum value)
{
	Word word = {.value = value, .number = dictionary->count};
	MemoryContext caller;
	bool is_new;

	CHECK_FOR_INTERRUPTS();
	if (rbt_find(dictionary->tree, &word.node) != NULL || dictionary->bytes > DICTIONARY_MAX_BYTES)
		return dictionary->last_compared;

	caller = MemoryContextSwitchTo(dictionary->context);
	word.value = datumCopy(value, dictionary->by_value, dictionary->length);
	MemoryContextSwitchTo(caller);
	rbt_insert(dictionary->tree, &word.node, &is_new);
	dictionary->bytes = MemoryContextMemAllocated(dictionary->context, false);
	return dictionary->count++;
}
