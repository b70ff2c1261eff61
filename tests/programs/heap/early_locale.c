/* A library whose constructor makes the process's first allocation, under the locale's lock. */
#include <locale.h>

__attribute__((constructor)) static void choose_locale(void)
{
    setlocale(LC_ALL, "C.UTF-8");
    setlocale(LC_ALL, "C");
}
