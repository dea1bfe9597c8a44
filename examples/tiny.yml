# A shop small enough to check by eye, for the tables in docs/formulas.md. It needs no files.

tables:
  sales:
    sql: >
      FROM (VALUES
        (DATE '2023-01-01', 'Drink', 'Tea',    'a', 10), ('2023-02-05', 'Drink', 'Tea',    'b', 20),
        ('2023-03-05',      'Drink', 'Coffee', 'a', 10), ('2023-03-25', 'Food',  'Bread',  'c', 40),
        ('2024-01-05',      'Drink', 'Tea',    'a', 15), ('2024-01-20', 'Food',  'Bread',  'b', 15),
        ('2024-02-05',      'Drink', 'Coffee', 'a', 18), ('2024-03-10', 'Drink', 'Tea',    'c', 12)
      ) t(day, family, item, customer, quantity)
  stock:
    sql: >
      FROM (VALUES
        (DATE '2024-01-01', 'Drink', 'Tea', 50), ('2024-01-01', 'Food', 'Bread', 20),
        ('2024-01-20',      'Food',  'Bread', 5), ('2024-01-31', 'Drink', 'Tea', 35),
        ('2024-02-29',      'Drink', 'Tea', 30), ('2024-02-29', 'Food', 'Bread', 8)
      ) t(day, family, item, quantity)

dimensions:
  product: {levels: {family: family, item: item}}
  time: {calendar: true}

cubes:
  sales:
    table: sales
    dimensions: {product: null, time: day}
    measures:
      units: sum(quantity)
      customers: count(distinct customer)
  stock:
    table: stock
    dimensions: {product: null, time: day}
    measures:
      on_hand: sum(quantity)
