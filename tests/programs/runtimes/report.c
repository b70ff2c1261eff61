/* As a program or a library: prints the stack of a call, after a refresh unless told otherwise. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unspool/backtrace.h>

int report(void)
{
    unspool_frame frames[64];
    unspool_end end;
    if (!unspool_self_open(NULL, NULL) || (!getenv("NO_REFRESH") && !unspool_self_refresh(NULL)))
        return 1;
    size_t count = unspool_backtrace(NULL, frames, 64, &end);
    for (size_t i = 0; i < count; i++) {
        unspool_source_frame source = {0};
        unspool_source_info info;
        unspool_self_symbolize(&frames[i], UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES, &source, 1,
                               &info);
        printf("%s,%u,%s\n", info.symbol ? info.symbol : "?", source.line,
               unspool_method_name(frames[i].method));
    }
    printf("%s,0,end\n", unspool_end_name(end));
    unspool_self_close();
    return 0;
}

#ifdef WITH_MAIN
#ifdef WITH_BLIND_LOADER
int _dl_find_object(void *address, struct dl_find_object *result)
{
    (void)address, (void)result;
    return -1;
}
#endif

/* Calls through a library, or through generated code that only a perf map names. */
int main(int argc, char **argv)
{
    /* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    void *relay =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(relay, code, sizeof code);
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%p %zx mapped code\n", relay, sizeof code);
    fclose(map);
    unspool_self_open(NULL, NULL);
#ifdef WITH_BLIND_LOADER
    relay = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "call_back");
#else
    (void)argc, (void)argv;
#endif
    int status = ((int (*)(int (*)(void)))relay)(report);
    unlink(path);
    return status > 1;
}
#endif
