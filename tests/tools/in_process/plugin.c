/* Calls back, and tells where its own call returns to. */
__attribute__((visibility("default"))) int call_back(int (*function)(void *return_address));

int call_back(int (*function)(void *return_address))
{
    volatile char frame[FRAME_SIZE];
    volatile int unknown = 0; /* Or clang keeps only the byte that is used. */
    frame[unknown] = 1;
    return function(__builtin_return_address(0)) + frame[unknown];
}
