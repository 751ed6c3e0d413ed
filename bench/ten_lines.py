count = 0
total = 0
result = orders()
for order in items(select(result, "/orders")):
    is_late = reveal(select(order, "/late"), {"type": "boolean"})
    if is_late:
        count += 1
        note = select(order, "/note")
    total += 1
{"late": count, "all": total, "note": note}
