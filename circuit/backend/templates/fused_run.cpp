{# ALLOWS_SCALAR_WRITE #}
{% extends 'common_group.cpp' %}

{% block extra_headers %}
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
    {% if stage != "stepping" %}
    #pragma GCC unroll 1
    {% endif %}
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
    // Private copies tell the compiler that the arrays are aligned and do not overlap. The spare
    // cache line keeps arrays from lying a multiple of 4 kB apart, which stalls a processor.
    {% for name, length in lengths.items() %}
    alignas(64) static double {{at(name)}}[{{length}} + {{8 * (length % 16 == 0)}}];
    std::memcpy({{at(name)}}, {{arrays[name]}}, {{8 * length}});
    {% endfor %}
    static std::ofstream _files[{{state|length}}];
    {% for name in state %}
    _files[{{loop.index0}}].open(results_dir + "sample{{loop.index0}}", std::ios::binary);
    {% endfor %}

    const int64_t _tick = {{whole("pwrl_tick_steps")}};
    for (int64_t _elapsed = 0;; _elapsed += _tick)
    {
        // Functions of their own, as compilers slow down more than in proportion to a long one.
        [&]() __attribute__((noinline)) { {{run("closing")}} }();
        if (_elapsed % {{whole("pwrl_sample_steps")}} == 0)
        {
            {% for name in state %}
            if (_elapsed % {{whole(name + "__every")}} == 0)
            {
                // By way of Brian2's array, so that no private address leaves this function.
                std::memcpy({{arrays[name]}}, {{at(name)}}, {{8 * lengths[name]}});
                _files[{{loop.index0}}].write((const char *){{arrays[name]}}, {{8 * lengths[name]}});
            }
            {% endfor %}
        }
        if (_elapsed == {{whole("pwrl_run_steps")}}) break;
        [&]() __attribute__((noinline)) { {{run("opening")}} }();

        {% for line in lines.values() %}
        const int _size{{loop.index}} = {{whole(line.size)}};
        int _head{{loop.index}} = {{whole(line.head)}};
        int _past{{loop.index}} = (_head{{loop.index}} + _size{{loop.index}} - {{whole(line.steps)}}) % _size{{loop.index}};
        {% endfor %}
        for (int64_t _step = 0; _step < _tick; _step++)
        {
            {% for name, line in lines.items() %}
            _head{{loop.index}} = _head{{loop.index}} + 1 < _size{{loop.index}} ? _head{{loop.index}} + 1 : 0;
            _past{{loop.index}} = _past{{loop.index}} + 1 < _size{{loop.index}} ? _past{{loop.index}} + 1 : 0;
            for (int _unit = 0; _unit < {{lengths[name]}}; _unit++)
                {{at(line.ring)}}[_head{{loop.index}} * {{lengths[name]}} + _unit] = {{at(line.source)}}[_unit];
            // Within the step, what arrives is read straight from the ring.
            const double *{{at(name)}} = {{at(line.ring)}} + _past{{loop.index}} * {{lengths[name]}};
            {% endfor %}
            {{run("stepping")}}
        }
        {% for name, line in lines.items() %}
        {{at(line.head)}}[0] = _head{{loop.index}};
        std::memcpy({{at(name)}}, {{at(line.ring)}} + _past{{loop.index}} * {{lengths[name]}}, {{8 * lengths[name]}});
        {% endfor %}
    }
    for (std::ofstream &_file : _files) _file.close();
    std::_Exit(0);  // Brian2 would go on to write every array to a file of its own
}
{% endblock %}
