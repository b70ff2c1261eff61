// Spends its time in a function with a mangled name.
#include "spin.h"

namespace shapes
{
template <typename T, int N> struct Grid {
    FRAME void fill(T, const char *)
    {
        SPIN(100000 * N);
    }
};
} // namespace shapes

int main(int argc, char **argv)
{
    shapes::Grid<int, 3> grid;
    FOR_SECONDS(0.1)
    grid.fill(argc, argv[0]);
}
