// Constructors, virtual calls, templates, the library's containers, and exceptions.
#include <algorithm>
#include <e-lib.h>
#include <memory>
#include <vector>

struct Shape {
    virtual ~Shape() {}
    virtual int area() const = 0;
};

template <int side> struct Square : Shape {
    int area() const { return side * side; }
};

static struct Counter {
    int value;
    Counter() : value(e_get_coreid() != 0 ? 100 : 0) {}
} counter;

int main()
{
    std::vector<int> areas;
    Shape *shapes[] = {new Square<5>, new Square<3>};
    for (int i = 0; i < 2; i++) {
        areas.push_back(shapes[i]->area());
        delete shapes[i];
    }
    std::sort(areas.begin(), areas.end());
    try {
        throw areas[1] - areas[0];
    } catch (int difference) {
        return counter.value + difference;
    }
}
