{# USES_VARIABLES { tick_steps } #}
{% extends 'common_group.cpp' %}

{% block extra_headers %}
{% include 'inline_math.cpp' %}
{% endblock %}

{% block maincode %}
{
    // Local copies tell the compiler that the arrays are aligned and do not overlap.
    {% for array, size, written in arrays %}
    alignas(64) double _ptr{{array}}[{{size}}];
    for (int _unit = 0; _unit < {{size}}; _unit++) _ptr{{array}}[_unit] = {{array}}[_unit];
    {% endfor %}

    // Each block's scalar code gets its own scope, as two blocks may read the same variable.
    {% for block in loops %}
    {
    {{scalar_code[block]|autoindent}}
    {% endfor %}
    const int _n_steps = (int){{tick_steps}};
    for (int _step = 0; _step < _n_steps; _step++)
    {
        {% for block, axes in loops.items() %}
        {% for axis in axes %}
        for (int _{{axis}} = 0; _{{axis}} < {{sizes[axis]}}; _{{axis}}++)
        {% endfor %}
        {
            {% for scope, index in indices.items() if scope|reject("in", axes)|list == [] %}
            const int {{index}} = {{ "(" * scope|length }}0{% for axis in scope %} * {{sizes[axis]}} + _{{axis}}){% endfor %};
            {% endfor %}
            {{vector_code[block]|autoindent}}
        }
        {% endfor %}
    }
    {{ "}" * loops|length }}

    {% for array, size, written in arrays if written %}
    for (int _unit = 0; _unit < {{size}}; _unit++) {{array}}[_unit] = _ptr{{array}}[_unit];
    {% endfor %}
}
{% endblock %}
