// A circuit's whole run: `main VALUES SAMPLES` reads from one file how many numbers each table
// and variable is given, and then those. It writes the samples of the state to the other.
// It is compiled twice, once with -DSTEPPING. Unless it is built with -DHEEDS_NAN, its minima and
// maxima could hide a NaN, so it gives up as soon as one is made, and leaves the samples empty.
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <math.h>  // which overloads its functions for single precision
{% include "inline_math.cpp" %}

#ifdef STEPPING
#define SHARED alignas(64)
#else
#define SHARED extern
#endif
// The spare cache line keeps arrays from lying a multiple of 4 kB apart, which stalls a processor.
{% for name, length in lengths.items() %}
SHARED {{type_of(name)}} {{array(name)}}[{{length}}{% if length % 16 == 0 %} + 64 / sizeof({{type_of(name)}}){% endif %}];
{% endfor %}

namespace {
const double pwrl_step = 1;
inline int int_(double x) { return x; }  // a table's column
inline double int_(bool x) { return x ? 1. : 0.; }  // a plain cast would not be vectorised
inline int int_(int x) { return x; }
{{support}}
namespace narrow {
using ::narrow_math::_inline_exp, ::narrow_math::_inline_log;
inline int int_(float x) { return x; }
inline float int_(bool x) { return x ? 1.f : 0.f; }
inline int int_(int x) { return x; }
{{narrow_support}}
}
}

{% macro whole(name) %}(int64_t){{array(name)}}[0]{% endmacro %}
{% macro run(block) %}
{% if block.when %}if ({{array(block.when)}}[0] != 0) {% endif %}{
    {{block.scalar_code|indent(4)}}
    {% for axis in block.axes %}
    {% if "subject" in block.axes[:loop.index0] %}
    #pragma GCC unroll {{sizes[axis]}}
    {% endif %}
    for (int _{{axis}} = 0; _{{axis}} < {{sizes[axis]}}; _{{axis}}++)
    {% endfor %}
    {
        {{block.vector_code|indent(8)}}
    }
}
{%- endmacro %}
#ifdef STEPPING
void advance(int64_t steps)
{
    {% for line in lines.values() %}
    const int size{{loop.index}} = {{whole(line.size)}};
    int head{{loop.index}} = {{whole(line.head)}};
    const int back{{loop.index}} = std::max<int>({{whole(line.steps)}}, 1);
    int past{{loop.index}} = (head{{loop.index}} + size{{loop.index}} - back{{loop.index}}) % size{{loop.index}};
    const {{type_of(line.ring)}} share{{loop.index}} = back{{loop.index}} - {{array(line.steps)}}[0] + {{array(line.ahead)}}[0];
    {% endfor %}
    while (steps--) {
        {% if timer %}
        // Once all subjects stand still, the steps before the last would only fill the rings.
        if (std::none_of({{array("pwrl_awake")}}, {{array("pwrl_awake")}} + {{lengths[timer]}}, [](bool x) { return x; })
            {%- for line in lines.values() %} && steps >= size{{loop.index}}{% endfor %}) {
            {% for name, line in lines.items() %}
            for (int place = 0; place < size{{loop.index}}; place++)
                std::copy_n({{array(line.source)}}, {{lengths[name]}}, {{array(line.ring)}} + place * {{lengths[name]}});
            {% endfor %}
            for ({{array("pwrl_now")}}[0] += steps; steps; steps--)
                for (int unit = 0; unit < {{lengths[timer]}}; unit++)
                    {{array(timer)}}[unit] += ({{type_of(timer)}}){{array("dt")}}[0];
        }
        {% endif %}
        {% for name, line in lines.items() %}
        head{{loop.index}} = head{{loop.index}} + 1 < size{{loop.index}} ? head{{loop.index}} + 1 : 0;
        past{{loop.index}} = past{{loop.index}} + 1 < size{{loop.index}} ? past{{loop.index}} + 1 : 0;
        for (int unit = 0; unit < {{lengths[name]}}; unit++)
            {{array(line.ring)}}[head{{loop.index}} * {{lengths[name]}} + unit] = {{array(line.source)}}[unit];
        {
            const auto *older = {{array(line.ring)}} + past{{loop.index}} * {{lengths[name]}};
            const auto *newer = {{array(line.ring)}} + (past{{loop.index}} + 1 < size{{loop.index}} ? past{{loop.index}} + 1 : 0) * {{lengths[name]}};
            for (int unit = 0; unit < {{lengths[name]}}; unit++)
                {{array(name)}}[unit] = (1 - share{{loop.index}}) * older[unit] + share{{loop.index}} * newer[unit];
        }
        {% endfor %}
        {% for block in loops.stepping %}
        {{run(block)|indent(8)}}
        {% endfor %}
    }
    {% for name, line in lines.items() %}
    {{array(line.head)}}[0] = head{{loop.index}};
    {% endfor %}
}
#else
{% include "lifeline.cpp" %}

void advance(int64_t steps);

{% for stage in ("closing", "opening") %}
static void {{stage}}()
{
    {% for block in loops[stage] %}
    {{run(block)|indent(4)}}
    {% endfor %}
}

{% endfor %}
// The files hold doubles, whatever the type of a variable.
struct Array {
    void *values;
    void (*read)(void *, const double *, size_t), (*write)(void *, double *, size_t);
    template <class T> constexpr Array(T *x)
        : values(x), read([](void *x, const double *from, size_t n) { std::copy_n(from, n, (T *)x); }),
          write([](void *x, double *to, size_t n) { std::copy_n((T *)x, n, to); }) {}
};

static Array given[] = {
    {% for name in given %}
    {{array(name)}},
    {% endfor %}
};
static struct { Array array; size_t length; double *every; bool is_rate; double *samples; int64_t count; } state[] = {
    {% for name in state %}
    { {{array(name)}}, {{lengths[name]}}, {{array(name + "__every")}}, {{(name in rates)|int}} },
    {% endfor %}
};

// Take the samples that are due, and return when the next one is.
static int64_t sample(int64_t elapsed)
{
    int64_t next = INT64_MAX;
    for (auto &x : state) {
        if (elapsed == x.count * (int64_t)*x.every)
            x.array.write(x.array.values, x.samples + x.count++ * x.length, x.length);
        next = std::min(next, x.count * (int64_t)*x.every);
    }
    return next;
}

static void require(bool done, const char *what)
{
    if (!done) std::perror(what), std::_Exit(1);
}

int main(int, char **paths)
{
    FILE *in = std::fopen(paths[1], "rb"), *out = std::fopen(paths[2], "wb");
    require(in && out, "Cannot open the circuit's files");
    auto take = [&](double *to, size_t n) { require(std::fread(to, 8, n, in) == n, paths[1]); };
    double counts[{{given|length}}];
    take(counts, {{given|length}});
    for (int i = 0; i < {{given|length}}; i++) {
        double *numbers = new double[(size_t)counts[i]];
        take(numbers, counts[i]);
        given[i].read(given[i].values, numbers, counts[i]);
        delete[] numbers;
    }
    const int64_t end = {{whole("pwrl_run_steps")}};
    for (auto &x : state) x.samples = new double[(end / (int64_t)*x.every + 1) * x.length];

    std::feclearexcept(FE_INVALID);
    for (int64_t elapsed = 0, tick = 0;;) {
        if (elapsed == tick) closing();
        const int64_t due = sample(elapsed);
#ifndef HEEDS_NAN
        if (std::fetestexcept(FE_INVALID)) std::_Exit(0);
#endif
        if (elapsed == end) break;
        if (elapsed == tick) {
            opening();
            for (auto &x : state)
                if (x.is_rate && elapsed == (x.count - 1) * (int64_t)*x.every)
                    x.array.write(x.array.values, x.samples + (x.count - 1) * x.length, x.length);
            tick += {{whole("pwrl_next")}} - {{whole("pwrl_now")}};
        }
        const int64_t steps = std::min(tick, due) - elapsed;
        advance(steps);
        elapsed += steps;
    }
    for (auto &x : state) std::fwrite(x.samples, 8 * x.length, x.count, out);
    std::fclose(out);
    std::_Exit(0);  // an orderly exit could wait for the thread that reads standard input
}
#endif
