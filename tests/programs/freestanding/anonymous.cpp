// Functions in an anonymous namespace, both inlined and not.
#define INLINED __attribute__((always_inline))

static volatile int sink;

namespace
{
INLINED void first()
{
    sink += 1;
}
namespace inner
{
INLINED void second()
{
    sink += 2;
}
} // namespace inner
struct Holder {
    INLINED static void third()
    {
        sink += 3;
    }
};
__attribute__((noinline)) void whole()
{
    first();
    inner::second();
    Holder::third();
}
} // namespace

extern "C" int entry()
{
    whole();
    return sink;
}
