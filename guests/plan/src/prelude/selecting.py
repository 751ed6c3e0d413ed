def select(value, pointer):
    while isinstance(value, _plan_containers) and pointer[:1] == "/":
        step, slash, rest = pointer[1:].partition("/")
        step = step.replace("~1", "/").replace("~0", "~")
        try:
            value = value[step if isinstance(value, _plan_containers[0]) else _plan_index(step)]
        except LookupError:
            break
        pointer = slash + rest
    return _plan_select(value, pointer)
