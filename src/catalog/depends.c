/*
 * Reading the server's record of dependencies.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_depend.h"
#include "utils/fmgroids.h"

#include "catalog/depends.h"

bool
object_depends_on(const ObjectAddress *object, const ObjectAddress *referenced)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	bool found = false;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object->classId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object->objectId));
	scan = systable_beginscan(dependencies, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		found |= dependency->refclassid == referenced->classId && dependency->refobjid == referenced->objectId;
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return found;
}
