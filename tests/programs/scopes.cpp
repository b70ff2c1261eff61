// Inlined functions of internal linkage, for which gcc writes no linkage name.
#define INLINED __attribute__((always_inline)) inline

volatile long sink;

namespace
{
struct Parser {
    INLINED static void step()
    {
        sink += 1;
    }
    struct State;
};
struct Parser::State {
    INLINED State()
    {
        sink += 2;
    }
    INLINED ~State()
    {
        sink += 3;
    }
};
class Printer
{
  public:
    void step(long amount);
};
INLINED void Printer::step(long amount)
{
    sink ^= amount;
}
union Either {
    INLINED static void step()
    {
        sink += 4;
    }
};
} // namespace

namespace outer
{
inline namespace v1
{
static INLINED void step()
{
    sink += 5;
}
} // namespace v1
template <typename T> struct Box {
    INLINED static void step()
    {
        sink += sizeof(T);
    }
};
template <typename F> INLINED void call(F function)
{
    sink += 6;
    function();
}
extern "C" INLINED void of_c()
{
    sink += 7;
}

struct Host {
    void run();
};
void Host::run()
{
    call([]() __attribute__((always_inline)) { sink += 8; }); // FIRST
    if (sink) {
        call([]() __attribute__((always_inline)) { sink += 9; }); // SECOND
        struct Local {
            INLINED static void step()
            {
                sink += 10;
            }
        };
        Local::step();
    }
}
} // namespace outer

static INLINED void step()
{
    sink += 11;
}

int main()
{
    Parser::step();
    Parser::State state;
    Printer().step(sink);
    Either::step();
    outer::step();
    outer::Box<Parser>::step();
    outer::of_c();
    step();
    outer::Host().run();
}
