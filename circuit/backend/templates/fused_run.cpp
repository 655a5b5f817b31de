{# ALLOWS_SCALAR_WRITE #}
{% extends 'common_group.cpp' %}

{% block extra_headers %}
#include <map>
{% include 'inline_math.cpp' %}
{% endblock %}

{% block maincode %}
{% macro at(name) %}_ptr{{arrays[name]}}{% endmacro %}
{% macro whole(name) %}(int64_t){{at(name)}}[0]{% endmacro %}
{% macro run(stage) %}
{% for block in loops[stage] %}
{% if block.when %}if ({{at(block.when)}}[0] != 0){% endif %}
{
    {{scalar_code[block.name]|autoindent}}
    {% for axis in block.axes %}
    for (int _{{axis}} = 0; _{{axis}} < {{sizes[axis]}}; _{{axis}}++)
    {% endfor %}
    {
        {% for scope, index in indices.items() if scope|reject("in", block.axes)|list == [] %}
        const int {{index}} = {{ "(" * scope|length }}0{% for axis in scope %} * {{sizes[axis]}} + _{{axis}}){% endfor %};
        {% endfor %}
        {{vector_code[block.name]|autoindent}}
    }
}
{% endfor %}
{% endmacro %}
{
    // Private copies tell the compiler that the arrays are aligned and do not overlap.
    {% for name, length in lengths.items() %}
    alignas(64) static double {{at(name)}}[{{length}}];
    std::memcpy({{at(name)}}, {{arrays[name]}}, sizeof {{at(name)}});
    {% endfor %}
    // Samples pass through Brian2's arrays, so that no private address leaves this function.
    const auto _append = [](const char *name, const double *values, size_t bytes) __attribute__((noinline)) {
        static std::map<const char *, std::ofstream> files;
        std::ofstream &file = files[name];
        if (!file.is_open()) file.open(results_dir + name, std::ios::binary);
        file.write((const char *)values, bytes);
    };

    const int64_t _tick = {{whole("pwrl_tick_steps")}};
    for (int64_t _elapsed = 0;; _elapsed += _tick)
    {
        {{run("closing")}}
        if (_elapsed % {{whole("pwrl_sample_steps")}} == 0)
        {
            {% for name in state %}
            if (_elapsed % {{whole(name + "__every")}} == 0)
            {
                std::memcpy({{arrays[name]}}, {{at(name)}}, sizeof {{at(name)}});
                _append("sample{{loop.index0}}", {{arrays[name]}}, sizeof {{at(name)}});
            }
            {% endfor %}
        }
        if (_elapsed == {{whole("pwrl_run_steps")}}) break;
        {{run("opening")}}

        {% for line in lines.values() %}
        int _head{{loop.index}} = {{whole(line.head)}};
        const int _size{{loop.index}} = {{whole(line.size)}}, _steps{{loop.index}} = {{whole(line.steps)}};
        {% endfor %}
        for (int64_t _step = 0; _step < _tick; _step++)
        {
            {% for name, line in lines.items() %}
            {
                int &_head = _head{{loop.index}};
                _head = _head + 1 < _size{{loop.index}} ? _head + 1 : 0;
                const int _past = _head - _steps{{loop.index}} + (_head < _steps{{loop.index}} ? _size{{loop.index}} : 0);
                for (int _unit = 0; _unit < {{lengths[name]}}; _unit++)
                    {{at(line.ring)}}[_head * {{lengths[name]}} + _unit] = {{at(line.source)}}[_unit];
                for (int _unit = 0; _unit < {{lengths[name]}}; _unit++)
                    {{at(name)}}[_unit] = {{at(line.ring)}}[_past * {{lengths[name]}} + _unit];
            }
            {% endfor %}
            {{run("stepping")}}
        }
        {% for line in lines.values() %}
        {{at(line.head)}}[0] = _head{{loop.index}};
        {% endfor %}
    }
}
{% endblock %}
