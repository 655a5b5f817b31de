// A circuit's whole run: `main VALUES SAMPLES` reads from one file how many numbers each table
// and variable is given, and then those. To the other it writes the number of steps run, and
// the samples: through time, as each trial ended, and as the last one did.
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
#define _brian_pow pow
{{functions("double")}}
// What a TimedArray with a row for each second is
{% for name, (rows, columns) in tables.items() %}
inline double _read_{{name}}(double x, double y)
{
    const int row = minimum(rectify(x + 0.0625), {{rows - 1}});
    return y < 0 || y >= {{columns}} ? NAN : {{array(name)}}[row * {{columns}} + (int)y];
}
{% endfor %}
namespace narrow {
using ::narrow_math::_inline_exp, ::narrow_math::_inline_log;
inline int int_(float x) { return x; }
inline float int_(bool x) { return x ? 1.f : 0.f; }
inline int int_(int x) { return x; }
{{functions("float")}}
}
}

{% macro whole(name) %}(int64_t){{array(name)}}[0]{% endmacro %}
{% set clocks = lengths["pwrl_now"] %}
{% macro run(stage) %}
{# Where each subject has its own clock, a tick is for one of them, and `_subject` says which. #}
{% set is_for_one = stage != "stepping" and scopes["pwrl_now"] %}
{% for when, loops in stages[stage] %}
{% if not when %}
{% elif not scopes[when] %}
if ({{array(when)}}[0] != 0)
{% elif is_for_one %}
if ({{array(when)}}[_subject] != 0)
{% else %}
if (any({{array(when)}}))
{% endif %}
{
    {% for block in loops %}
    {
        {{block.before|join("\n")|indent(8)}}
        {% for axis in block.axes if not (is_for_one and axis == "subject") %}
        {% if "subject" in block.axes[:loop.index0] %}
        #pragma GCC unroll {{sizes[axis]}}
        {% endif %}
        for (int _{{axis}} = 0; _{{axis}} < {{sizes[axis]}}; _{{axis}}++)
        {% endfor %}
        {
            {{block.within|join("\n")|indent(12)}}
        }
    }
    {% endfor %}
}
{% endfor %}
{%- endmacro %}
#ifdef STEPPING
template <class T> static inline bool any(const T *by_subject)
{
    int found = 0;
    for (int i = 0; i < {{sizes["subject"]}}; i++) found |= by_subject[i] != 0;
    return found;
}

float _steady[{{steady|length + 1}}];

template <class T> static inline T between(T older, T newer, T share)
{
    return _multiply_add(share, newer, (1 - share) * older);
}

// Take at most so many steps, stop when a subject meets the end of a phase, and say how many it was.
int64_t advance(int64_t steps)
{
    {% for name, line in lines.items() %}
    {% set n = loop.index %}
    const size_t wrap{{n}} = {{whole(line.size)}} - 1, back{{n}} = std::max<int>({{whole(line.steps)}}, 1);
    const {{type_of(line.ring)}} share{{n}} = back{{n}} - {{array(line.steps)}}[0] + {{array(line.ahead)}}[0];
    {% if scopes[line.steps] %}
    bool differs{{n}} = false;
    for (int i = 0; i < {{sizes["subject"]}}; i++) differs{{n}} |= {{array(line.steps)}}[i] != {{array(line.steps)}}[0];
    {% endif %}
    {% endfor %}
    {% for code in steady %}
    _steady[{{loop.index0}}] = {{code}};
    {% endfor %}
    size_t head = {{whole("pwrl_head")}};
    int64_t taken = 0;
    while (taken < steps) {
#ifdef IS_LONG
        // Or the compiler copies every array to the stack, and the two overflow the nearest cache.
        asm volatile("" ::: "memory");
#endif
        head++;
        {% for name, line in lines.items() %}
        {% set n, length = loop.index, lengths[name] %}
        {% set row = "(" ~ array(line.ring) ~ " + (head - (%s) & wrap" ~ n ~ ") * " ~ length ~ ")" %}
        for (int unit = 0; unit < {{length}}; unit++) {{row % 0}}[unit] = {{array(line.source)}}[unit];
        {% if scopes[line.steps] %}
        if (differs{{n}}) for (int unit = 0; unit < {{length}}; unit++) {  // each subject has its own delay
            const int delay = {{array(line.steps)}}[unit % {{sizes["subject"]}}], back = std::max(delay, 1);
            const {{type_of(line.ring)}} share = back - delay + {{array(line.ahead)}}[0];
            {{array(name)}}[unit] = between({{row % "back"}}[unit], {{row % "back - 1"}}[unit], share);
        } else
        {% endif %}
        for (int unit = 0; unit < {{length}}; unit++)
            {{array(name)}}[unit] = between({{row % ("back" ~ n)}}[unit], {{row % ("back" ~ n ~ " - 1")}}[unit], share{{n}});
        {% endfor %}
        {{run("stepping")|indent(8)}}
        taken++;
        {% if scopes["pwrl_met"] %}
        if (any({{array("pwrl_met")}})) break;
        {% endif %}
    }
    {{array("pwrl_head")}}[0] = head;
    return taken;
}
#else
{% include "lifeline.cpp" %}

int64_t advance(int64_t steps);

{% for stage in ("closing", "opening") %}
static void {{stage}}(const int _subject)
{
    {{run(stage)|indent(4)}}
}

{% endfor %}
// The files hold doubles, whatever the type of a variable.
struct Array {
    void *values;
    size_t length;
    void (*read)(void *, const double *, size_t), (*write)(const Array &, double *, size_t, size_t);
    template <class T> constexpr Array(T *x, size_t length)
        : values(x), length(length),
          read([](void *x, const double *from, size_t n) { std::copy_n(from, n, (T *)x); }),
          write([](const Array &x, double *to, size_t first, size_t stride) {
              for (size_t i = first; i < x.length; i += stride) to[i] = ((T *)x.values)[i];
          }) {}
};

static Array given[] = {
    {% for name, length in given.items() %}
    { {{array(name)}}, {{length}} },
    {% endfor %}
};
static struct { Array array; double *samples; } logged[] = {
    {% for name in logged %}
    { { {{array(name)}}, {{lengths[name]}} } },
    {% endfor %}
};
static struct { Array array; double *every, *samples, *last; int64_t count; } state[] = {
    {% for name in state %}
    { { {{array(name)}}, {{lengths[name]}} }, {{array(name + "__every")}} },
    {% endfor %}
};

// Take the samples that are due, and return when the next one is.
static int64_t sample(int64_t elapsed)
{
    int64_t next = INT64_MAX;
    for (auto &x : state) {
        if (elapsed == x.count * (int64_t)*x.every)
            x.array.write(x.array, x.samples + x.count++ * x.array.length, 0, 1);
        next = std::min(next, x.count * (int64_t)*x.every);
    }
    return next;
}

// Subjects are the last axis, so the values that go by one clock lie at a stride.
static void tick(int clock)
{
    closing(clock);
    if ({{array("pwrl_ended")}}[clock] != 0) {
        const int64_t trial = {{array("pwrl_trial")}}[clock];
        for (auto &x : logged) x.array.write(x.array, x.samples + trial * x.array.length, clock, {{clocks}});
        if (trial + 1 == {{whole("pwrl_n_trials")}})
            for (auto &x : state) x.array.write(x.array, x.last, clock, {{clocks}});
    }
    opening(clock);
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
    const int64_t longest = {{whole("pwrl_run_steps")}}, n_trials = {{whole("pwrl_n_trials")}};
    for (auto &x : logged) x.samples = new double[n_trials * x.array.length];
    for (auto &x : state) {
        x.samples = new double[(longest / (int64_t)*x.every + 1) * x.array.length];
        x.last = new double[x.array.length];
    }

    std::feclearexcept(FE_INVALID);
    int64_t elapsed = 0;
    for (int64_t due = 0;;) {
        int64_t steps = INT64_MAX;
        for (int clock = 0; clock < {{clocks}}; clock++) {
            const auto &now = {{array("pwrl_now")}}[clock];
            const double &next = {{array("pwrl_next")}}[clock];
            if (now == next || {{array("pwrl_met")}}[clock] != 0) tick(clock);
            if ({{array("pwrl_running")}}[clock] != 0) steps = std::min<int64_t>(steps, next - now);
        }
#ifndef HEEDS_NAN
        if (std::fetestexcept(FE_INVALID)) std::_Exit(0);
#endif
        if (steps == INT64_MAX) break;
        if (elapsed == due) due = sample(elapsed);
        elapsed += advance(std::min(steps, due - elapsed));
    }
    const double n_steps = elapsed;
    std::fwrite(&n_steps, 8, 1, out);
    for (auto &x : state) std::fwrite(x.samples, 8 * x.array.length, x.count, out);
    for (auto &x : logged) std::fwrite(x.samples, 8 * x.array.length, n_trials, out);
    for (auto &x : state) std::fwrite(x.last, 8 * x.array.length, 1, out);
    std::fclose(out);
    std::_Exit(0);  // an orderly exit could wait for the thread that reads standard input
}
#endif
