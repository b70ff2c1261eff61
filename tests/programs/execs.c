/*
 * "execs THREAD NEXT" runs "NEXT THREAD execs", and so on without end. THREAD is "first" or
 * "other", and makes the call. -DREST=name tells the builds apart.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef REST
#define REST rest
#endif

static void *replace(void *arguments)
{
    char **words = arguments;
    execl(words[2], words[2], words[1], words[0], NULL);
    abort();
}

static void *REST(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    if (write(STDOUT_FILENO, "\n", 1) == 1)
        close(STDOUT_FILENO);
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, REST, NULL);
    if (argc != 3)
        return 2;
    if (strcmp(argv[1], "first") == 0)
        replace(argv);
    pthread_create(&thread, NULL, replace, argv);
    return REST(NULL) != NULL;
}
