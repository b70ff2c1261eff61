/*
 * Four functions that take 40%, 30%, 20% and 10% of a fixed amount of work, in many short turns.
 * Usage: four_jobs ROUNDS [NAME]. The named function gets a tenth of the whole work more.
 */
#include <stdlib.h>
#include <string.h>

enum {
    STEPS_IN_PERCENT = 10000,
};

static volatile unsigned long result = 1;

#define DEFINE_JOB(name, factor)                             \
    __attribute__((noinline)) static void name(int percent)  \
    {                                                        \
        unsigned long value = result;                        \
        for (int i = 0; i < percent * STEPS_IN_PERCENT; i++) \
            value = (value ^ value >> 7) * (factor) + 1;     \
        result = value;                                      \
    }

DEFINE_JOB(parse, 2654435761U)
DEFINE_JOB(plan, 2246822519U)
DEFINE_JOB(execute, 3266489917U)
DEFINE_JOB(reply, 668265263U)

int main(int argc, char **argv)
{
    const char *slower = argc > 2 ? argv[2] : "";
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--) {
        parse(strcmp(slower, "parse") == 0 ? 50 : 40);
        plan(strcmp(slower, "plan") == 0 ? 40 : 30);
        execute(strcmp(slower, "execute") == 0 ? 30 : 20);
        reply(strcmp(slower, "reply") == 0 ? 20 : 10);
    }
    return 0;
}
