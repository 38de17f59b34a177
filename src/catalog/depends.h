/*
 * Reading the server's record of dependencies.
 */
#ifndef STREAMING_DEPENDS_H
#define STREAMING_DEPENDS_H

#include "catalog/objectaddress.h"

/* Is there a direct dependency, of any kind? */
extern bool object_depends_on(const ObjectAddress *object, const ObjectAddress *referenced);

#endif
