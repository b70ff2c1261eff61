#include "sampler/bpf/libbpf.h"

#include "base/posix/libraries.h"

bool us_load_libbpf(struct libbpf *libbpf, unspool_error *error)
{
    void *library = dlopen("libbpf.so.1", RTLD_NOW);
    bool is_bound = library != NULL;
#define BIND(name) is_bound = is_bound && bind_function(library, #name, &libbpf->name);
    LIBBPF_FUNCTIONS(BIND)
    return is_bound || us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "it needs libbpf: %s", dlerror());
}
