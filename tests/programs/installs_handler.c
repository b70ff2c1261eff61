/* A library that installs the crash handler when it is loaded. */
#include <stdlib.h>

#include <unspool/backtrace.h>

__attribute__((constructor)) static void install(void)
{
    if (!unspool_crash_handler_install(NULL, NULL))
        abort();
}
