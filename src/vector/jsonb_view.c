/*
 * Finding the children of a jsonb container.
 */
#include "postgres.h"

#include "vector/jsonb_view.h"

JsonItem
json_child(JsonItem container, uint32 index)
{
	uint32 nentries = json_count(container) * (json_is(container, JB_FOBJECT) ? 2 : 1);
	uint32 start = 0;

	for (uint32 i = index; i-- > 0;)
	{
		JEntry entry = json_entry(container, i);

		start += JBE_OFFLENFLD(entry);
		if (JBE_HAS_OFF(entry))
			break;
	}
	return json_item(container.bytes.data + sizeof(uint32) + nentries * sizeof(JEntry), json_entry(container, index), start);
}

/* Keys are sorted by length, then by their bytes. */
bool
json_search_object(JsonItem object, Bytes key, JsonItem *value)
{
	uint32 low = 0;
	uint32 high = json_count(object);

	while (low < high)
	{
		uint32 middle = low + (high - low) / 2;
		Bytes name = json_child(object, middle).bytes;
		int order = name.length != key.length ? (int) name.length - (int) key.length : memcmp(name.data, key.data, key.length);

		if (order == 0)
		{
			*value = json_child(object, json_count(object) + middle);
			return true;
		}
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

bool
json_element(JsonItem array, int64 index, JsonItem *value)
{
	if (!json_is(array, JB_FARRAY))
		return false;
	if (index < 0)
		index += json_count(array);
	if (index < 0 || index >= json_count(array))
		return false;
	*value = json_child(array, (uint32) index);
	return true;
}
