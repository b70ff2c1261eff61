/* CPython's row in the table of runtimes. */
#ifndef UNSPOOL_RUNTIMES_PYTHON_PYTHON_H
#define UNSPOOL_RUNTIMES_PYTHON_PYTHON_H

#include "runtimes/runtime.h"

#define PYTHON_NAME "[python]"

extern const struct runtime us_python_runtime;

#endif
