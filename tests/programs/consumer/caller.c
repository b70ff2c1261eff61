/* A first program against the library, in C or C++: it names the function that it is in. */
#include <stdio.h>

#include <unspool/backtrace.h>

int main(void)
{
    unspool_error error;
    if (!unspool_self_open(NULL, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    unspool_frame frames[16];
    unspool_end end;
    unspool_source_frame source;
    unspool_source_info info;
    unspool_backtrace(NULL, frames, 16, &end);
    unspool_self_symbolize(&frames[0], UNSPOOL_WANT_SYMBOL, &source, 1, &info);
    printf("%s %s\n", info.symbol, unspool_end_name(end));
    unspool_self_close();
    return 0;
}
