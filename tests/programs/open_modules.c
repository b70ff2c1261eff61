/* Says of each file whether the library reads it. */
#include <stdio.h>
#include <unspool/module.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        unspool_error error;
        unspool_module *module = unspool_module_open(argv[i], NULL, &error);
        if (module)
            puts("read");
        else
            printf("%s: %s\n", error.status == UNSPOOL_ERROR_UNSUPPORTED ? "unsupported" : "failed",
                   error.message);
        unspool_module_close(module);
    }
    return 0;
}
