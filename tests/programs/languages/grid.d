module grid;

struct Cell
{
    int value() const { return 1; }
}

T twice(T)(T value) { return value * 2; }
int* pick(return scope int* first) { return first; }
int main() { return twice(Cell().value()); }
